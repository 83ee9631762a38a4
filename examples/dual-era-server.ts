// One handler that asks a question, on one endpoint, called by a client of each era.
import { Mcp, type Protocol } from "mcp-negotiate"
import { HttpListener } from "mcp-negotiate/node"

const form: Protocol.ElicitRequestParams = {
  message: "Who?",
  requestedSchema: { type: "object", properties: { name: { type: "string" } }, required: ["name"] }
}

const server = Mcp.server({
  info: { name: "greeter", version: "1.0.0" },
  handlers: Mcp.handlers({
    "tools/list": () => ({ tools: [{ name: "greet", inputSchema: { type: "object" } }] }),
    "tools/call": async (_params, { ask, version }) => {
      const { who } = await ask({ who: { method: "elicitation/create", params: form } })
      const name = String(who.content?.name ?? "stranger")
      return { content: [{ type: "text", text: `Hello ${name}, over ${version}` }] }
    }
  })
})
const { url } = await server.listen(HttpListener)

for (const mode of ["modern", "legacy"]) {
  const answers = Mcp.answers({ "elicitation/create": () => ({ action: "accept", content: { name: "Ada" } }) })
  const client = await Mcp.connect(url, { mode, answers })
  console.log(JSON.stringify((await client.call("tools/call", { name: "greet" })).content))
  await client.close()
}
await server.close()

// Output:
// [{"type":"text","text":"Hello Ada, over 2026-07-28"}]
// [{"type":"text","text":"Hello Ada, over 2025-11-25"}]
