// An official server that asks, changes its tools and can be cancelled: 1.32 for "legacy", 2.6 for "modern".
// Usage: node lively.mjs legacy|modern stdio|http [PORT]
import { once } from "node:events"
import { appendFileSync } from "node:fs"
import { createServer } from "node:http"
import * as z from "zod"
import { bySession } from "./sdk-v1-sessions.mjs"

const requestedSchema = { type: "object", properties: { word: { type: "string" } }, required: ["word"] }
const inputSchema = z.object({ text: z.string() })
const said = (text) => ({ content: [{ type: "text", text }] })

/** Reports in a file, since the test may be several processes away. */
const wait = async (file, signal) => {
  appendFileSync(file, "started\n")
  await once(signal, "abort")
  appendFileSync(file, "cancelled\n")
  return said("")
}

export const legacy = async () => {
  const { McpServer } = await import("sdk-1.32/server/mcp.js")
  const server = new McpServer({ name: "lively", version: "1" })
  const tool = (name, run) => server.registerTool(name, { inputSchema }, ({ text }, extra) => run(text, extra))
  tool("echo", said)
  // As in most servers, the question does not name its call, so on HTTP it goes out on the session's own stream.
  tool("ask", async (message) => {
    const { content } = await server.server.elicitInput({ message, requestedSchema })
    return said(`${message}: ${String(content.word)}`)
  })
  tool("change", () => (server.sendToolListChanged(), said("")))
  tool("wait", (file, { signal }) => wait(file, signal))
  return server
}

const modern = async () => {
  const { acceptedContent, inputRequired, McpServer } = await import("@modelcontextprotocol/server")
  return (changed) => {
    const server = new McpServer({ name: "lively", version: "1" })
    const tool = (name, run) => server.registerTool(name, { inputSchema }, ({ text }, { mcpReq }) => run(text, mcpReq))
    tool("echo", said)
    tool("ask", (message, { inputResponses }) => {
      const content = acceptedContent(inputResponses, "word")
      if (content !== undefined) return said(`${message}: ${String(content.word)}`)
      return inputRequired({ inputRequests: { word: inputRequired.elicit({ message, requestedSchema }) } })
    })
    tool("change", () => (changed(server), said("")))
    tool("wait", (file, { signal }) => wait(file, signal))
    return server
  }
}

const listen = (handler, port) => createServer(handler).listen(Number(port), "127.0.0.1")

const main = {
  "legacy stdio": async () => {
    const { StdioServerTransport } = await import("sdk-1.32/server/stdio.js")
    await (await legacy()).connect(new StdioServerTransport())
  },
  "legacy http": async (port) => {
    const { StreamableHTTPServerTransport } = await import("sdk-1.32/server/streamableHttp.js")
    listen(
      bySession(StreamableHTTPServerTransport, async (channel) => (await legacy()).connect(channel)),
      port
    )
  },
  "modern stdio": async () => {
    const { serveStdio } = await import("@modelcontextprotocol/server/stdio")
    const build = await modern()
    serveStdio(() => build((server) => server.sendToolListChanged()), { legacy: "reject" })
  },
  "modern http": async (port) => {
    const { toNodeHandler } = await import("@modelcontextprotocol/node")
    const { createMcpHandler } = await import("@modelcontextprotocol/server")
    const build = await modern()
    const handler = createMcpHandler(() => build(() => handler.notify.toolsChanged()), { legacy: "reject" })
    listen(toNodeHandler(handler), port)
  }
}

if (import.meta.main) {
  const [era, transport, port] = process.argv.slice(2)
  await main[`${era} ${transport}`](port)
}
