// A Cloudflare Worker for both eras. Its requests may land in different isolates, so it keeps no sessions.
import { Mcp } from "mcp-negotiate"

const { fetch } = Mcp.server({
  info: { name: "clock", version: "1.0.0" },
  http: { stateless: true, allowedHosts: ["clock.example"] },
  handlers: Mcp.handlers({
    "tools/list": () => ({ tools: [{ name: "now", inputSchema: { type: "object" } }] }),
    "tools/call": (_params, { version }) => ({
      content: [{ type: "text", text: `${new Date().toISOString()} over ${version}` }]
    })
  })
})

export default { fetch }

// The rest is no part of the Worker. It calls the handler directly, as the runtime would, with a legacy request.
const response = await fetch(
  new Request("https://clock.example/mcp", {
    method: "POST",
    headers: { "content-type": "application/json", "mcp-protocol-version": "2025-06-18" },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "now" } })
  })
)
console.log(response.status, await response.text())

// Output:
// 200 {"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"… over 2025-06-18"}]}}
