/** One login from start to end: the authorization server, the client, the scopes, the user's consent and the tokens. */
import { setTimeout as sleep } from "node:timers/promises"
import * as Protocol from "oauth4webapi"
import * as Browser from "./Browser.ts"
import * as Callback from "./Callback.ts"
import type { Challenge } from "./Challenge.ts"
import * as Discovery from "./Discovery.ts"
import * as Endpoints from "./Endpoints.ts"
import * as Guard from "./Guard.ts"
import { type Client, covers, type Login, scopesIn, union } from "./Login.ts"
import { type LoginOptions, refuse } from "./Options.ts"
import type { Web } from "./Web.ts"

/** Why a login is wanted. */
export interface Occasion extends Challenge, Discovery.Leads {
  readonly metadata: string | undefined
  /** What the store holds. */
  readonly earlier: Login | undefined
  /** A `fresh` login is one that the user asked for. The others keep the earlier scopes. */
  readonly kind: "fresh" | "expired" | "step-up"
}

const consentMinutes = 5

const locate = async (web: Web, occasion: Occasion, signal: AbortSignal) => {
  const { origin, pathname } = web.server
  Guard.admit(origin + pathname, web.server)
  const described = await Discovery.resource(web, occasion, signal)
  // Before 2025-06-18, a server was its own authorization server.
  const [first = origin, ...others] = described?.issuers ?? []
  const issuer = others.find((other) => Discovery.isSameIssuer(other, occasion.earlier?.issuer ?? "")) ?? first
  const server =
    (await Discovery.authority(web, issuer, signal)) ??
    refuse(
      described === undefined
        ? `${origin + pathname} has no OAuth metadata. It may need no login, or another kind of credential in a header.`
        : `The authorization server ${Guard.shown(new URL(issuer))} has no metadata at its well-known URLs.`
    )
  const resource = described?.resource ?? (pathname === "/" ? origin : origin + pathname)
  return { server, resource, offered: described?.scopes ?? [] }
}

/** The client that the user has named, now or at the earlier login. */
const namedClient = (
  server: Protocol.AuthorizationServer,
  { clientId, clientSecret, clientMetadataUrl }: LoginOptions,
  earlier: Login | undefined
): Client | undefined => {
  const before = earlier?.client.kind === "registered" ? undefined : earlier?.client
  const wanted = clientId ?? clientMetadataUrl ?? before?.id
  const kept = before?.id === wanted ? before : undefined
  if (wanted === undefined) return undefined
  if (clientId === undefined && kept?.kind !== "given") {
    const isTaken = server.client_id_metadata_document_supported === true
    return isTaken ? { kind: "document", id: wanted, method: "none", port: kept?.port } : undefined
  }
  if (kept !== undefined && !Discovery.isSameIssuer(earlier?.issuer ?? "", server.issuer)) {
    refuse(
      `The client ${JSON.stringify(wanted)} belongs to ${earlier?.issuer}, but the server now names ${Guard.shown(new URL(server.issuer))}. If that is right, log out and then log in.`
    )
  }
  const secret = clientSecret ?? kept?.secret
  return { kind: "given", id: wanted, secret, method: Endpoints.methodFor(server, secret), port: kept?.port }
}

const consent = async (url: URL, callback: Callback.Callback, open: LoginOptions["open"], signal: AbortSignal) => {
  const over = new AbortController()
  const late = async (): Promise<never> => {
    await sleep(consentMinutes * 60_000, undefined, { signal: AbortSignal.any([signal, over.signal]) })
    return refuse(`No answer came from the browser within ${consentMinutes} minutes.`)
  }
  // It may return at once, or only after the answer has come.
  const opened = async (): Promise<URLSearchParams> => {
    await (open ?? Browser.open)(url)
    return callback.answer
  }
  signal.throwIfAborted()
  return Promise.race([callback.answer, opened(), late()]).finally(() => over.abort())
}

/** Rejects with `LoginFailed`. It stores nothing. */
export const run = async (web: Web, options: LoginOptions, occasion: Occasion, signal: AbortSignal): Promise<Login> => {
  const { earlier, kind } = occasion
  const { server, resource, offered } = await locate(web, occasion, signal)
  const same = earlier && Discovery.isSameIssuer(earlier.issuer, server.issuer) ? earlier : undefined
  const isRobot = options.clientCredentials || (kind !== "fresh" && earlier?.grant === "client_credentials")
  const grant = isRobot ? "client_credentials" : "authorization_code"
  const named = namedClient(server, options, earlier?.grant === grant ? earlier : undefined)

  const demanded = occasion.scopes.length > 0 ? occasion.scopes : offered
  const wanted = union(
    kind === "fresh" ? [] : (same?.scopes ?? []),
    scopesIn(options.scope),
    options.scope === undefined || kind === "step-up" ? demanded : []
  )
  const draft = (client: Client, scopes: ReadonlyArray<string>): Login => ({
    resource,
    issuer: server.issuer,
    tokenEndpoint: Guard.admit(server.token_endpoint, web.server).href,
    revocationEndpoint: Discovery.textsIn([server.revocation_endpoint])[0],
    grant,
    client,
    scopes
  })
  if (isRobot) {
    if (named?.secret === undefined) return refuse("The client credentials grant needs a client id and its secret.")
    return Endpoints.renew(web, draft(named, wanted))
  }

  if (!Discovery.textsIn(server.code_challenge_methods_supported).includes("S256")) {
    refuse("The authorization server does not say that it supports PKCE with S256, which MCP requires.")
  }
  const url = await web.page(server.authorization_endpoint)
  // Alone, it would stand in place of the scopes that the server grants when none is named.
  const isOffline = wanted.length > 0 && Discovery.textsIn(server.scopes_supported).includes("offline_access")
  const scopes = union(wanted, isOffline ? ["offline_access"] : [])
  // A server that has forgotten a client tells only the browser, so one is used again only while its token is valid.
  const known = kind === "step-up" && covers(same?.client.scopes ?? scopes, scopes) ? same?.client : undefined
  const [state, verifier] = [Protocol.generateRandomState(), Protocol.generateRandomCodeVerifier()]
  const callback = await (options.callbackPort === undefined && named === undefined
    ? Callback.listen(known?.port ?? 0, state).catch(() => Callback.listen(0, state))
    : Callback.listen(options.callbackPort ?? named?.port ?? 0, state))
  try {
    const { redirect } = callback
    const reused = known?.kind === "registered" && known.port === Number(redirect.port) ? known : undefined
    if (!named && !reused && server.registration_endpoint === undefined) {
      refuse(
        "The authorization server does not let clients register. Register one with it yourself, and give its id with --client-id."
      )
    }
    const client = named
      ? { ...named, port: options.callbackPort ?? named.port }
      : (reused ?? (await Endpoints.register(web, server, redirect, union(scopes, offered), signal)))
    const login = draft(client, scopes)
    const query = {
      response_type: "code",
      client_id: client.id,
      redirect_uri: redirect.href,
      resource,
      state,
      code_challenge: await Protocol.calculatePKCECodeChallenge(verifier),
      code_challenge_method: "S256",
      ...(scopes.length > 0 && { scope: scopes.join(" ") }),
      // OpenID Connect ignores offline_access without it.
      ...(isOffline && { prompt: "consent" })
    }
    for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value)
    const returned = await consent(url, callback, options.open, signal)
    let answer: URLSearchParams
    try {
      answer = Protocol.validateAuthResponse(server, { client_id: client.id }, returned, state)
    } catch (cause) {
      throw Endpoints.explain("the login", cause)
    }
    return await Endpoints.redeem(web, login, { answer, redirect, verifier }, signal)
  } finally {
    callback.close()
  }
}
