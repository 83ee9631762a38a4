// One client library in auto mode. Asked to measure, it sends back calls a second, or the milliseconds until
// connecting returns, or until the first call is answered.
// Usage: node client.mjs ours|release|official calls|connect|answer URL | ARGUMENTS-TO-NODE…
import { resolve } from "node:path"
import { pathToFileURL } from "node:url"
import { inFlight, seconds } from "../Loads.mjs"

const [library, figure, ...target] = process.argv.slice(2)
const url = target[0].startsWith("http") ? new URL(target[0]) : undefined
const params = { name: "echo", arguments: { text: "marco" } }

const builtIn = async (root) => {
  const load = (name) => import(pathToFileURL(resolve(root, `packages/${name}/dist/index.js`)).href)
  const [{ Mcp }, node] = await Promise.all([load("core"), load("node")])
  return async () => {
    const transport = url ? node.NodeHttpTransport.make(url) : node.ChildProcessTransport.make(process.execPath, target)
    const client = await Mcp.connect(transport)
    return { call: () => client.request("tools/call", params), close: () => client.close() }
  }
}

const libraries = {
  ours: () => builtIn(resolve(import.meta.dirname, "../..")),
  release: () => builtIn(process.env.RELEASE),
  official: async () => {
    const [sdk, stdio] = await Promise.all([
      import("@modelcontextprotocol/client"),
      import("@modelcontextprotocol/client/stdio")
    ])
    return async () => {
      const client = new sdk.Client({ name: "bench", version: "1" }, { versionNegotiation: { mode: "auto" } })
      await client.connect(
        url
          ? new sdk.StreamableHTTPClientTransport(url)
          : new stdio.StdioClientTransport({ command: process.execPath, args: target })
      )
      return { call: () => client.callTool(params), close: () => client.close() }
    }
  }
}

const connect = await libraries[library]()
const echo = async (client) => {
  const { content } = await client.call()
  if (content[0].text !== "marco") throw new Error("Wrong answer.")
}
let connected

const connecting = async (untilAnswer) => {
  const began = performance.now()
  const client = await connect()
  const returned = performance.now()
  await echo(client)
  const answered = performance.now()
  await client.close()
  return (untilAnswer ? answered : returned) - began
}

const figures = {
  connect: () => connecting(false),
  answer: () => connecting(true),
  calls: async () => {
    connected ??= await connect()
    const began = performance.now()
    let answered = 0
    const caller = async () => {
      for (; performance.now() - began < seconds * 1000; answered++) await echo(connected)
    }
    await Promise.all(Array.from({ length: inFlight }, caller))
    return answered / ((performance.now() - began) / 1000)
  }
}

process.on("message", async () => process.send(await figures[figure]()))
process.on("SIGTERM", () => process.exit())
