// An echo server as the README teaches it: the Promise API, typed handlers, and imports by the package's name.
// Usage: node readme.mjs [PORT]
import { Mcp } from "mcp-negotiate"
import { HttpListener, StdioTransport } from "mcp-negotiate/node"

const [port] = process.argv.slice(2)

const server = Mcp.server({
  info: { name: "readme", version: "1.0.0" },
  handlers: Mcp.handlers({
    "tools/list": () => ({ tools: [{ name: "echo", inputSchema: { type: "object" } }] }),
    "tools/call": async (params) => ({ content: [{ type: "text", text: params.arguments.text }] })
  })
})

if (port === undefined) await server.serve(StdioTransport.make())
else await server.listen(HttpListener, { port: Number(port) })
