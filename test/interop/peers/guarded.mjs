// A modern-only server on the 2.x TypeScript SDK, behind the SDK's own bearer check. Every request needs the scope
// "read". The tools read({ text }) and write({ text }) each need the scope of their name, and say who called.
import { toNodeHandler } from "@modelcontextprotocol/node"
import * as Sdk from "@modelcontextprotocol/server"
import * as z from "zod"

const inputSchema = z.object({ text: z.string() })

/** `introspect` asks the authorization server about a token. */
export const guarded = (url, issuer, introspect) => {
  const seen = { runs: [], refused: [] }
  const resourceMetadataUrl = Sdk.getOAuthProtectedResourceMetadataUrl(new URL(url))

  const verifyAccessToken = async (token) => {
    const { active, client_id: clientId, scope = "", exp, aud, sub = clientId } = await introspect(token)
    if (active) return { token, clientId, scopes: scope.split(" "), expiresAt: exp, resource: aud, extra: { sub } }
    seen.refused.push(token)
    // It repeats the token, as a careless server does.
    throw new Sdk.OAuthError(Sdk.OAuthErrorCode.InvalidToken, `${token} is not active`)
  }
  const gate = Sdk.requireBearerAuth({
    verifier: { verifyAccessToken },
    requiredScopes: ["read"],
    expectedResource: new URL(url),
    resourceMetadataUrl
  })

  const build = ({ authInfo }) => {
    const server = new Sdk.McpServer({ name: "guarded", version: "2" })
    for (const name of ["read", "write"]) {
      server.registerTool(name, { inputSchema, scopeChallenge: Sdk.requireScopes(name) }, ({ text }) => {
        seen.runs.push(text)
        return { content: [{ type: "text", text: `${text} for ${authInfo.extra.sub}` }] }
      })
    }
    return server
  }
  const handler = Sdk.createMcpHandler(build, { legacy: "reject" })

  const fetch = async (request) => {
    if (new URL(request.url).pathname === new URL(resourceMetadataUrl).pathname) {
      return Response.json({ resource: url, authorization_servers: [issuer] })
    }
    const authInfo = await gate(request)
    return authInfo instanceof Response ? authInfo : handler.fetch(request, { authInfo })
  }
  return Object.assign(seen, { listener: toNodeHandler({ fetch }) })
}
