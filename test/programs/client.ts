import { Mcp } from "mcp-negotiate"

const [url = "", token = ""] = process.argv.slice(2)
const headers = { authorization: `Bearer ${token}` }
const client = await Mcp.connect(url, { info: { name: "host", version: "1.0.0" }, headers })
for await (const { name, description } of client.list("tools")) {
  const { content } = await client.call("tools/call", { name, arguments: { greeting: "Hello" } })
  for (const block of content) if (block.type === "text") console.log(`${description}: ${block.text}`)
}
await client.close()
