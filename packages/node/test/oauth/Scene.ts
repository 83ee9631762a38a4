/** An authorization server and a modern MCP server that trusts it, on loopback, with a user who agrees to everything. */
import { createHash, randomUUID } from "node:crypto"
import { createServer } from "node:http"
import { text } from "node:stream/consumers"
import * as Effect from "effect/Effect"
import { Mcp } from "mcp-negotiate"
import { OAuth } from "mcp-negotiate/node"
import { onTestFinished } from "vitest"
import { scratchFile } from "../cli/Bin.ts"
import { listen } from "../transports/Web.ts"

/** A handler gives `[status, body, headers]`. */
const serve = async (handle) => {
  const server = createServer(async (request, response) => {
    const [status, body, headers] = await handle(new URL(request.url!, origin), request.headers, await text(request))
    response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body))
  })
  const origin = `http://127.0.0.1:${await listen(server)}`
  return origin
}

/** `bend[path]` sees the usual reply to a path and the request, and may give another. A refresh token works once. */
export const authority = async () => {
  const [codes, access, refresh] = [new Map(), new Map(), new Map()]
  const [asked, forms, registered, revoked, secrets] = [[], [], [], [], []]
  const bend = {}
  const mint = (store, value) => {
    const secret = `secret-${randomUUID()}`
    secrets.push(secret)
    store.set(secret, value)
    return secret
  }
  const token = (form, { authorization }) => {
    forms.push({ ...form, authorization })
    const [store, key] = form.code ? [codes, form.code] : [refresh, form.refresh_token]
    const isRobot = form.grant_type === "client_credentials"
    const grant = isRobot ? form : store.get(key)
    store.delete(key)
    const proof = form.code && createHash("sha256").update(form.code_verifier).digest("base64url")
    if (!grant || (proof && proof !== grant.code_challenge) || form.resource !== grant.resource) {
      return [400, { error: "invalid_grant", error_description: `${key} is no good` }]
    }
    const refresh_token = isRobot ? undefined : mint(refresh, grant)
    return [200, { token_type: "Bearer", access_token: mint(access, grant), refresh_token, expires_in: 3600 }]
  }
  const routes = {
    "/.well-known/oauth-authorization-server": () => [200, metadata],
    "/register": (_, __, raw) => [201, { ...JSON.parse(raw), client_id: `client-${registered.push(JSON.parse(raw))}` }],
    "/token": token,
    "/revoke": (form) => (revoked.push(form.token), [200]),
    "/authorize": (query) => {
      asked.push(query)
      const answer = new URLSearchParams({ code: mint(codes, query), state: query.state, iss: issuer })
      return [302, undefined, { location: `${query.redirect_uri}?${answer.toString()}` }]
    }
  }
  const issuer = await serve(async ({ pathname, search }, headers, raw) => {
    const form = Object.fromEntries(new URLSearchParams(search || raw))
    const usual = () => routes[pathname]?.(form, headers, raw) ?? [404]
    return (await bend[pathname]?.(usual, form, headers)) ?? usual()
  })
  const metadata = {
    issuer,
    authorization_endpoint: `${issuer}/authorize`,
    token_endpoint: `${issuer}/token`,
    registration_endpoint: `${issuer}/register`,
    revocation_endpoint: `${issuer}/revoke`,
    code_challenge_methods_supported: ["S256"],
    authorization_response_iss_parameter_supported: true
  }
  return { issuer, metadata, bend, access, refresh, asked, forms, registered, revoked, secrets }
}

export const scene = async () => {
  const auth = await authority()
  const described = "/.well-known/oauth-protected-resource"
  /** `needs` gives the scope that a method takes, and the method that is `shut` takes no token. `/old` redirects to `/mcp`. */
  const server = { auth, needs: (_method) => "read", shut: undefined, resource: undefined, seen: [], ran: [] }
  const origin = await serve(({ pathname }, headers, raw) => {
    server.seen.push({ pathname, headers })
    if (pathname === "/old") return [307, undefined, { location: "/mcp" }]
    if (pathname === `${described}/mcp`) {
      return [
        200,
        { resource: server.resource ?? url, authorization_servers: [server.auth.issuer], scopes_supported: ["read"] }
      ]
    }
    if (raw === "") return [404]
    const { id, method } = JSON.parse(raw)
    const [scope, grant] = [server.needs(method), server.auth.access.get(headers.authorization?.slice(7))]
    const challenge = (more = "") => ({
      "www-authenticate": `Bearer ${more}scope="${scope}", resource_metadata="${origin}${described}/mcp"`
    })
    if ((scope && !grant) || method === server.shut)
      return [401, undefined, challenge(`error_description="${headers.authorization} is no good", `)]
    if (scope && !grant.scope?.split(" ").includes(scope))
      return [403, undefined, challenge('error="insufficient_scope", ')]
    server.ran.push(method)
    const result = { resultType: "complete", supportedVersions: ["2026-07-28"], capabilities: {}, tools: [] }
    return [200, { jsonrpc: "2.0", id, result }]
  })
  const url = `${origin}/mcp`
  const folder = scratchFile()
  const store = OAuth.fileStore(folder)
  const browsing = { open: (to: URL) => fetch(to) }
  return {
    auth,
    server,
    origin,
    url,
    folder,
    store,
    browsing,
    login: (login = {}, at = url) => Effect.runPromise(OAuth.login(at, { store, login: { ...browsing, ...login } })),
    /** A client with a transport of its own, as another process would have. */
    connect: async (options: OAuth.Options = {}, at = url) => {
      const client = await Mcp.connect(OAuth.make(at, { store, ...options }))
      onTestFinished(() => client.close())
      return client
    }
  }
}

export const failure = (promise: Promise<unknown>) =>
  promise.then(
    () => Promise.reject(new Error("It did not fail.")),
    (error) => error
  )
