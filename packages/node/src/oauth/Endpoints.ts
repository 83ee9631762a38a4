/** The requests to an authorization server, as `oauth4webapi` words and checks them. */
import type { JsonObject } from "mcp-negotiate"
import * as Protocol from "oauth4webapi"
import { textsIn } from "./Discovery.ts"
import { type Client, type Login, scopesIn, union } from "./Login.ts"
import { LoginFailed } from "./Options.ts"
import type { Reply, Web } from "./Web.ts"

/** The authorization server has said no, with an OAuth error code. */
export class Declined extends LoginFailed {
  readonly code: string
  constructor(message: string, code: string) {
    super({ message })
    this.code = code
  }
}

/**
 * Bends what real servers send into what the library insists on. GitHub puts errors under 200, many servers register a
 * client with 200 or with no expiry, and an ID token, for which we have no use, must not cost a login.
 */
const tidy = ({ status, json }: Reply, success: number): Response => {
  const { id_token: _, ...members }: JsonObject = json ?? {}
  if (status >= 200 && status < 300 && members.error === undefined) {
    return Response.json({ client_secret_expires_at: 0, token_type: "bearer", ...members }, { status: success })
  }
  if (status < 500 && typeof members.error === "string") return Response.json(members, { status: 400 })
  if ([400, 401, 403].includes(status)) return Response.json({ error: `HTTP ${status}` }, { status: 400 })
  throw new Error(`HTTP ${status}`)
}

const through = (web: Web, signal?: AbortSignal, success = 200) => ({
  // The guard has a finer rule.
  [Protocol.allowInsecureRequests]: true,
  [Protocol.customFetch]: async (url: string, sent: Protocol.CustomFetchOptions<"POST", string | URLSearchParams>) => {
    const { "user-agent": _, ...headers } = sent.headers
    return tidy(await web.send(url, { method: "POST", headers, body: sent.body.toString() }, signal), success)
  }
})

/** Words a failure of the library's, or an authorization server's refusal, without the secrets that it may repeat. */
export const explain = (what: string, cause: unknown, secrets: ReadonlyArray<string | undefined> = []): LoginFailed => {
  if (cause instanceof LoginFailed) return cause
  const hide = (text: string): string =>
    secrets
      .flatMap((secret) => (secret ? [secret, encodeURIComponent(secret)] : []))
      .reduce((left, secret) => left.replaceAll(secret, "[hidden]"), text)
      .slice(0, 300)
  if (cause instanceof Protocol.ResponseBodyError || cause instanceof Protocol.AuthorizationResponseError) {
    const words = [cause.error, cause.error_description].filter(Boolean).join(": ")
    return new Declined(`The authorization server refused ${what}: ${JSON.stringify(hide(words))}.`, cause.error)
  }
  const why = cause instanceof Error ? cause.message : String(cause)
  return new LoginFailed({ message: `The authorization server's answer to ${what} cannot be used: ${hide(why)}.` })
}

/** The library's own escapes even "-" and "_", which the many servers that decode nothing then refuse. */
const basic = (id: string, secret: string): string => btoa(`${encodeURIComponent(id)}:${encodeURIComponent(secret)}`)

const authOf = ({ id, secret, method }: Client): Protocol.ClientAuth => {
  if (secret === undefined || method === "none") return Protocol.None()
  if (method === "client_secret_post") return Protocol.ClientSecretPost(secret)
  return (_server, _client, _body, headers) => headers.set("authorization", `Basic ${basic(id, secret)}`)
}

const partiesOf = (login: Login): readonly [Protocol.AuthorizationServer, Protocol.Client, Protocol.ClientAuth] => [
  {
    issuer: login.issuer,
    token_endpoint: login.tokenEndpoint,
    ...(login.revocationEndpoint && { revocation_endpoint: login.revocationEndpoint })
  },
  { client_id: login.client.id },
  authOf(login.client)
]

const secretsOf = ({ client: { id, secret }, tokens }: Login): ReadonlyArray<string | undefined> => [
  secret && basic(id, secret),
  secret,
  tokens?.access,
  tokens?.refresh
]

/** The way to send a secret. A server that lists none takes Basic. */
export const methodFor = (server: Protocol.AuthorizationServer, secret: string | undefined): string => {
  const methods = textsIn(server.token_endpoint_auth_methods_supported)
  if (secret === undefined) return "none"
  const isPostOnly = methods.includes("client_secret_post") && !methods.includes("client_secret_basic")
  return isPostOnly ? "client_secret_post" : "client_secret_basic"
}

/** Registers a client with one redirect URI, for those of `scopes` that the server owns to. */
export const register = async (
  web: Web,
  server: Protocol.AuthorizationServer,
  redirect: URL,
  scopes: ReadonlyArray<string>,
  signal: AbortSignal
): Promise<Client> => {
  const among = (known: unknown, wanted: ReadonlyArray<string>): Array<string> =>
    wanted.filter((item) => known === undefined || textsIn(known).includes(item))
  const scope = among(server.scopes_supported, scopes).join(" ")
  const methods = ["none", "client_secret_basic", "client_secret_post"]
  const [method = "none"] = among(server.token_endpoint_auth_methods_supported, methods)
  const wish = {
    client_name: "mcp-negotiate",
    application_type: "native",
    redirect_uris: [redirect.href],
    response_types: ["code"],
    grant_types: ["authorization_code", ...among(server.grant_types_supported, ["refresh_token"])],
    token_endpoint_auth_method: method,
    ...(scope && { scope })
  }
  try {
    const reply = await Protocol.dynamicClientRegistrationRequest(server, wish, through(web, signal, 201))
    const made = await Protocol.processDynamicClientRegistrationResponse(reply)
    const [secret] = textsIn([made.client_secret])
    return {
      kind: "registered",
      id: made.client_id,
      secret,
      method: textsIn([made.token_endpoint_auth_method])[0] ?? methodFor(server, secret),
      port: Number(redirect.port),
      scopes: made.scope === undefined ? undefined : scopesIn(made.scope)
    }
  } catch (cause) {
    throw explain("the registration of a client", cause)
  }
}

const withTokens = async (login: Login, reply: Response): Promise<Login> => {
  const [server, client] = partiesOf(login)
  const issued = await Protocol.processGenericTokenEndpointResponse(server, client, reply)
  if (issued.token_type !== "bearer" || !/^[!-~]+$/.test(issued.access_token)) throw new Error("it is no bearer token")
  const lifeMs = (issued.expires_in ?? 0) * 1000
  const tokens = {
    access: issued.access_token,
    refresh: issued.refresh_token ?? login.tokens?.refresh,
    // A little early, so that it does not expire on its way.
    expires: lifeMs > 0 ? Math.floor(Date.now() + lifeMs - Math.min(lifeMs / 10, 30_000)) : undefined
  }
  return { ...login, scopes: union(login.scopes, scopesIn(issued.scope)), tokens }
}

/** What came back through the browser, checked, and what the request for it held. */
export interface Consent {
  readonly answer: URLSearchParams
  readonly redirect: URL
  readonly verifier: string
}

/** Trades an authorization code for tokens. */
export const redeem = async (web: Web, login: Login, consent: Consent, signal: AbortSignal): Promise<Login> => {
  const { answer, redirect, verifier } = consent
  const options = { ...through(web, signal), additionalParameters: { resource: login.resource } }
  try {
    const parties = partiesOf(login)
    const reply = await Protocol.authorizationCodeGrantRequest(...parties, answer, redirect.href, verifier, options)
    return await withTokens(login, reply)
  } catch (cause) {
    throw explain("the request for a token", cause, [...secretsOf(login), verifier, ...answer.getAll("code")])
  }
}

/** Gets new tokens with no user. It takes no signal: a refresh token works once, so its answer must be heard out. */
export const renew = async (web: Web, login: Login): Promise<Login> => {
  const { resource, scopes, tokens, grant } = login
  const [type, parameters] =
    grant === "client_credentials"
      ? [grant, scopes.length > 0 && { scope: scopes.join(" ") }]
      : ["refresh_token", { refresh_token: tokens?.refresh ?? "" }]
  try {
    const form = { resource, ...parameters }
    return await withTokens(
      login,
      await Protocol.genericTokenEndpointRequest(...partiesOf(login), type, form, through(web))
    )
  } catch (cause) {
    throw explain(grant === "client_credentials" ? "the request for a token" : "the refresh", cause, secretsOf(login))
  }
}

/** Has the authorization server void a token. Those that came of a refresh token go with it. */
export const revoke = async (web: Web, login: Login, token: string, signal: AbortSignal): Promise<void> => {
  try {
    const reply = await Protocol.revocationRequest(...partiesOf(login), token, through(web, signal))
    await Protocol.processRevocationResponse(reply)
  } catch (cause) {
    throw explain("the revocation", cause, secretsOf(login))
  }
}
