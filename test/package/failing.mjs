// A user's program in which everything fails. It prints the stack of each error by its name.
import { Mcp } from "mcp-negotiate"
import { ChildProcessTransport, HttpListener } from "mcp-negotiate/node"

const handlers = {
  broken: function brokenHandler() {
    throw new Error("The handler is broken.")
  },
  slow: (_, { signal }) => new Promise((resolve) => signal.addEventListener("abort", () => resolve({})))
}
const server = Mcp.server({ info: { name: "failing", version: "1" }, era: "legacy", handlers })
const { url } = await server.listen(HttpListener)
const client = await Mcp.connect(url)

const calls = [
  () => Mcp.connect(ChildProcessTransport.make("./no-such-server")),
  () => Mcp.connect(url, { mode: "modern" }),
  () => client.request("broken"),
  () => client.request("slow", {}, { timeout: 1, signal: new AbortController().signal })
]

const stacks = {}
for (const call of calls) {
  try {
    await call()
  } catch (error) {
    stacks[error.name] = error.stack
  }
}
console.log(JSON.stringify(stacks))

await client.close()
await server.close()
