import { createMcpExpressApp, requireBearerAuth } from "@modelcontextprotocol/express"
import { toNodeHandler } from "@modelcontextprotocol/node"
import { createMcpHandler, McpServer, OAuthError } from "@modelcontextprotocol/server"
import * as z from "zod"

const users = new Map([["secret", "Ada"]])
const verifyAccessToken = async (token: string) => {
  const clientId = users.get(token)
  if (clientId === undefined) throw new OAuthError("invalid_token", "Unknown token.")
  return { token, clientId, scopes: [], expiresAt: Date.now() / 1000 + 60 }
}
const handler = createMcpHandler(({ authInfo }) => {
  const server = new McpServer({ name: "greeter", version: "1.0.0" })
  const inputSchema = z.object({ greeting: z.string() })
  server.registerTool("greet", { description: "Greets the caller", inputSchema }, ({ greeting }) => ({
    content: [{ type: "text", text: `${greeting}, ${authInfo?.clientId}` }]
  }))
  return server
})
const serve = toNodeHandler(handler)
createMcpExpressApp()
  .all("/mcp", requireBearerAuth({ verifier: { verifyAccessToken } }), (req, res) => serve(req, res, req.body))
  .listen(Number(process.argv[2]), "127.0.0.1", () => console.log("Listening."))
