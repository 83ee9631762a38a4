/** Our client, as `check-client` runs one. */
import { Mcp } from "mcp-negotiate"
import { ChildProcessTransport } from "mcp-negotiate/node"

const target = process.argv[2]
const client = await Mcp.connect(target.startsWith("http://") ? target : ChildProcessTransport.make(target))
try {
  const { content } = await client.request("tools/call", { name: "echo", arguments: { text: "marco" } })
  process.exitCode = content[0].text === "marco" ? 0 : 1
} finally {
  await client.close()
}
