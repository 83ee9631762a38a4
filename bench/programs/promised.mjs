// An echo server on the Promise API of any built checkout.
// Usage: node promised.mjs CHECKOUT [PORT]
import { join } from "node:path"
import { pathToFileURL } from "node:url"

const [checkout, port] = process.argv.slice(2)
const load = (name) => import(pathToFileURL(join(checkout, "packages", name, "dist/index.js")).href)
const [{ Mcp }, { HttpListener, StdioTransport }] = await Promise.all([load("core"), load("node")])

const server = Mcp.server({
  info: { name: "promised", version: "1" },
  handlers: { "tools/call": async (params) => ({ content: [{ type: "text", text: params.arguments.text }] }) }
})

if (port === undefined) await server.serve(StdioTransport.make())
else await server.listen(HttpListener, { port: Number(port) })
