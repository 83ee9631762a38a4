// A server on loopback that is its own authorization server, with a user who agrees to everything.
import { randomUUID } from "node:crypto"
import { once } from "node:events"
import { createServer, get } from "node:http"
import { text } from "node:stream/consumers"
import { listen } from "./Scene.mjs"

/** A code or a refresh token works once. `grants` has the type of each request for tokens. */
export const authority = async (t) => {
  const [access, redeemable, grants] = [new Set(), new Set(), []]
  const mint = (set) => [...set.add(randomUUID())].at(-1)
  const routes = {
    "/.well-known/oauth-protected-resource/mcp": () => [200, { resource: url, authorization_servers: [issuer] }],
    "/.well-known/oauth-authorization-server": () => [
      200,
      {
        issuer,
        authorization_endpoint: `${issuer}/authorize`,
        token_endpoint: `${issuer}/token`,
        registration_endpoint: `${issuer}/register`,
        code_challenge_methods_supported: ["S256"]
      }
    ],
    "/register": (_, body) => [201, { ...JSON.parse(body), client_id: "client" }],
    "/authorize": ({ redirect_uri, state }) => [
      302,
      {},
      { location: `${redirect_uri}?${new URLSearchParams({ code: mint(redeemable), state }).toString()}` }
    ],
    "/token": ({ grant_type, code, refresh_token }) => {
      grants.push(grant_type)
      if (!redeemable.delete(code ?? refresh_token)) return [400, { error: "invalid_grant" }]
      return [200, { token_type: "Bearer", access_token: mint(access), refresh_token: mint(redeemable) }]
    },
    "/mcp": (_, body, { authorization }) => {
      if (!access.has(authorization?.slice("Bearer ".length))) return [401, {}, { "www-authenticate": "Bearer" }]
      const result = { resultType: "complete", supportedVersions: ["2026-07-28"], capabilities: {} }
      return [200, { jsonrpc: "2.0", id: JSON.parse(body).id, result }]
    }
  }
  const server = createServer(async (request, response) => {
    const [{ pathname, search }, body] = [new URL(request.url, issuer), await text(request)]
    const form = Object.fromEntries(new URLSearchParams(search || body))
    const [status, reply, headers] = routes[pathname]?.(form, body, request.headers) ?? [404, {}]
    response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(reply))
  })
  const issuer = `http://127.0.0.1:${await listen(t, server)}`
  const url = `${issuer}/mcp`
  return { url, access, grants }
}

/** Follows redirects, as a browser would. Under Wine, `fetch` cannot connect. */
export const browse = async (url) => {
  const [response] = await once(get(url, { agent: false }), "response")
  await text(response)
  if (response.headers.location) await browse(response.headers.location)
}
