// A server on stdio, or on HTTP when given "http": it then prints its URL. A second argument is its era.
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import * as Effect from "effect/Effect"
import { Server } from "mcp-negotiate"
import { HttpListener, StdioTransport } from "mcp-negotiate/node"

const [transport, era] = process.argv.slice(2)
// A buffer's text is flat, where a repeated string would take almost no memory.
const text = (length) => Buffer.alloc(length, "x").toString()
let produced = 0

const handlers = {
  echo: (params, context) => Effect.as(context.progress({ progress: 1 }), { text: params.text }),
  large: ({ length }) => Effect.sync(() => (produced++, { text: text(length) })),
  flood: ({ count, length }, context) =>
    Effect.suspend(() => context.progress({ progress: ++produced, message: text(length) })).pipe(
      Effect.replicateEffect(count, { discard: true }),
      Effect.as({})
    ),
  status: () =>
    Effect.sync(() => ({ pid: process.pid, produced, peakMegabytes: process.resourceUsage().maxRSS / 1024 })),
  crash: () =>
    Effect.sync(() => process.stderr.write("out of luck", () => process.exit(3))).pipe(Effect.andThen(Effect.never)),
  untilTerminated: (_, context) =>
    Effect.gen(function* () {
      const terminated = new Promise((resolve) => process.once("SIGTERM", () => setImmediate(resolve)))
      yield* context.progress({ progress: 1 })
      yield* Effect.promise(() => terminated)
      return { text: "finished" }
    })
}

Effect.gen(function* () {
  const server = yield* Server.make({ info: { name: "subject", version: "1" }, era, handlers })
  if (transport !== "http") return yield* Effect.provide(server.serve, StdioTransport.layer)
  console.log((yield* HttpListener.listen(server, { sse: true })).url)
  yield* Effect.never
}).pipe(Effect.scoped, NodeRuntime.runMain)
