import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client"

const [url = "", token = ""] = process.argv.slice(2)
const client = new Client({ name: "host", version: "1.0.0" }, { versionNegotiation: { mode: "auto" } })
await client.connect(new StreamableHTTPClientTransport(new URL(url), { authProvider: { token: async () => token } }))
for (const { name, description } of (await client.listTools()).tools) {
  const { content } = await client.callTool({ name, arguments: { greeting: "Hello" } })
  for (const block of content) if (block.type === "text") console.log(`${description}: ${block.text}`)
}
await client.close()
