/** Finds a server's authorization server, in the order that MCP gives. */
import * as Predicate from "effect/Predicate"
import type { JsonObject } from "mcp-negotiate"
import * as Protocol from "oauth4webapi"
import * as Guard from "./Guard.ts"
import { scopesIn } from "./Login.ts"
import { LoginFailed } from "./Options.ts"
import type { Web } from "./Web.ts"

/** What a server's protected resource metadata says. */
export interface Resource {
  readonly resource: string
  readonly issuers: ReadonlyArray<string>
  readonly scopes: ReadonlyArray<string>
}

/** What a server's refusal adds to its URL. */
export interface Leads {
  /** The URL in its challenge. */
  readonly metadata?: string | undefined
  /** The URL that answered, which after a redirect is another on the same origin. */
  readonly url?: string | URL | undefined
}

const pathOf = ({ pathname }: URL): string => pathname.replace(/\/+$/, "")

export const textsIn = (list: unknown): ReadonlyArray<string> =>
  Array.isArray(list) ? list.filter(Predicate.isString) : []

export const isSameIssuer = (one: string, other: string): boolean =>
  URL.canParse(one) && URL.canParse(other) && new URL(one).href === new URL(other).href

const get = async (web: Web, url: string, signal: AbortSignal): Promise<JsonObject | undefined> => {
  const { status, json } = await web.send(url, { method: "GET", headers: { accept: "application/json" } }, signal)
  return status === 200 ? json : undefined
}

/** The metadata at an origin's root speaks for the whole origin, so a resource may be any parent of the endpoint. */
const speaksFor = (resource: URL, endpoint: URL): boolean =>
  resource.origin === endpoint.origin && `${pathOf(endpoint)}/`.startsWith(`${pathOf(resource)}/`)

/** Undefined if the server has no such metadata. */
export const resource = async (web: Web, leads: Leads, signal: AbortSignal): Promise<Resource | undefined> => {
  const { server } = web
  const endpoints = [server, new URL(leads.url ?? server)]
  const wellKnown = [...endpoints.map(pathOf), ""].map(
    (path) => `${server.origin}/.well-known/oauth-protected-resource${path}`
  )
  const named = leads.metadata === undefined ? [] : [Guard.admit(leads.metadata, server, server).href]
  for (const url of new Set([...named, ...wellKnown])) {
    const { resource, authorization_servers, scopes_supported } = (await get(web, url, signal)) ?? {}
    if (typeof resource !== "string") continue
    // A token for another resource would let this server act as the user there.
    if (!URL.canParse(resource) || !endpoints.some((endpoint) => speaksFor(new URL(resource), endpoint))) {
      const other = URL.canParse(resource) ? Guard.shown(new URL(resource)) : "something that is no URL"
      throw new LoginFailed({
        message: `The server's metadata is for the resource ${other}, not for ${Guard.shown(server)}.`
      })
    }
    return { resource, issuers: textsIn(authorization_servers), scopes: textsIn(scopes_supported).flatMap(scopesIn) }
  }
  return undefined
}

/** Undefined if the issuer has no metadata. */
export const authority = async (
  web: Web,
  name: string,
  signal: AbortSignal
): Promise<Protocol.AuthorizationServer | undefined> => {
  const issuer = Guard.admit(name, web.server)
  const [origin, path] = [issuer.origin, pathOf(issuer)]
  let impostor: string | undefined
  for (const url of new Set([
    `${origin}/.well-known/oauth-authorization-server${path}`,
    `${origin}/.well-known/openid-configuration${path}`,
    `${origin}${path}/.well-known/openid-configuration`
  ])) {
    const document = await get(web, url, signal)
    if (typeof document?.issuer !== "string") continue
    if (isSameIssuer(document.issuer, name)) return Protocol.processDiscoveryResponse(issuer, Response.json(document))
    impostor = document.issuer
  }
  if (impostor === undefined) return undefined
  const message = `The metadata of ${Guard.shown(issuer)} names another issuer, ${JSON.stringify(impostor.slice(0, 200))}, so it cannot be used.`
  throw new LoginFailed({ message })
}
