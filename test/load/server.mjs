// The server under load, or behind the bridge that is: `node server.mjs stdio|http|socket WITNESS_PORT`.
// Its handlers keep nothing, so what the process holds is the library's. On HTTP, "Bearer NAME" is the caller NAME.
import * as Effect from "effect/Effect"
import { EventEmitter, once } from "node:events"
import { connect } from "node:net"
import { createInterface } from "node:readline"
import { Mcp } from "mcp-negotiate"
import { HttpListener, SocketListener, StdioTransport } from "mcp-negotiate/node"
import * as Payloads from "./Payloads.mjs"

const [transport, port] = process.argv.slice(2)
const witness = connect(Number(port), "127.0.0.1").setNoDelay()
const report = (event, tag) => witness.write(`${event} ${tag}\n`)
const gate = new EventEmitter().setMaxListeners(0)
const text = (value) => ({ content: [{ type: "text", text: value }] })

const tools = {
  echo: ({ data }) => text(data),
  take: () => text("taken"),
  text: ({ kind, bytes }) => text(Payloads.make(kind, bytes)),
  value: ({ kind, bytes }) => ({ ...text(kind), structuredContent: { data: Payloads.make(kind, bytes) } }),
  hold: ({ tag }, { signal }) =>
    once(gate, "release", { signal }).then(
      () => text("released"),
      () => (report("cancelled", tag), text("cancelled"))
    )
}

const server = Mcp.server({
  info: { name: "load", version: "1" },
  handlers: {
    "resources/list": () => ({ resources: [] }),
    "tools/list": () => ({ tools: Object.keys(tools).map((name) => ({ name, inputSchema: { type: "object" } })) }),
    "tools/call": async ({ name, arguments: args }, context) => {
      report("ran", args.tag)
      return tools[name](args, context)
    }
  },
  http: {
    authorize: ({ authorization = "" }) => ({ name: /^Bearer (.+)/.exec(authorization)?.[1] })
  }
})

const commands = {
  sync: () => {},
  release: () => gate.emit("release"),
  publish: async ({ uri, count, bytes }) => {
    for (let sent = 0; sent < count; sent++) {
      await server.publish("notifications/resources/updated", { uri, title: Payloads.make("image", bytes) })
    }
  }
}

witness.on("close", () => process.exit())
report("pid", process.pid)
createInterface({ input: witness })
  .on("error", () => process.exit())
  .on("line", async (line) => {
    const { name, tag, ...args } = JSON.parse(line)
    await commands[name](args)
    report("done", tag)
  })

const sockets = {
  listen: (served) =>
    Effect.map(SocketListener.listen(served, { port: 0 }), (bound) => ({ url: `tcp://127.0.0.1:${bound.port}` }))
}

if (transport === "stdio") await server.serve(StdioTransport.make()).finally(() => process.exit())
else console.error(`Listening on ${(await server.listen(transport === "http" ? HttpListener : sockets)).url}`)
