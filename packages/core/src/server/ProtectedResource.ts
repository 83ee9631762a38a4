/** Protected resource metadata (RFC 9728): the public document that tells OAuth clients where to get a token. */
import type { Denial } from "../machines/server/HttpAdmission.ts"
import type { IncomingRequest, ResourceMetadata, Responder } from "../services/HttpEndpoint.ts"
import * as OriginGuard from "./OriginGuard.ts"
import { barePathOf } from "./Paths.ts"

type Asking = Pick<IncomingRequest, "method" | "url" | "headers">

export interface ProtectedResource {
  /** Whether a request is for the document. */
  readonly isAsked: (request: Asking) => boolean
  readonly show: (request: Asking, responder: Responder) => void
  /** A denial of a request to the endpoint, with a challenge that leads to the document. */
  readonly pointTo: (denial: Denial, request: Asking) => Denial
}

const wellKnown = "/.well-known/oauth-protected-resource"

/** It holds no secret, and a page has to read it before it can have any credentials. */
const anyOrigin = { "access-control-allow-origin": "*" }

const allow = "GET, HEAD, OPTIONS"

/** A proxy may have ended TLS, but OAuth allows plain HTTP only on loopback. */
const originOf = ({ headers: { host = "" } }: Asking): string | undefined => {
  const origin = `${OriginGuard.isLoopback(OriginGuard.hostnameOf(host)) ? "http" : "https"}://${host}`
  return /^[\w.:[\]-]+$/.test(host) && URL.canParse(origin) ? new URL(origin).origin : undefined
}

const quoted = (text: string): string => `"${text.replaceAll(/["\\]/g, "\\$&")}"`

/** Gives a header's Bearer challenge those of the parameters that the header lacks. */
const withParameters = (header: string, parameters: Readonly<Record<string, string | undefined>>): string => {
  const masked = header.replaceAll(/"(?:[^"\\]|\\.)*"/g, (text) => "_".repeat(text.length))
  const bearer = /(?:^|,)\s*Bearer(?=\s|,|$)(?:\s*,?\s*[\w-]+\s*=\s*[^\s,]*)*/i.exec(masked)
  if (bearer === null) return header
  const added = Object.entries(parameters).flatMap(([name, value]) =>
    value && !new RegExp(`[\\s,]${name}\\s*=`, "i").test(bearer[0]) ? [`${name}=${quoted(value)}`] : []
  )
  if (added.length === 0) return header
  const end = bearer.index + bearer[0].length
  return `${header.slice(0, end)}${bearer[0].includes("=") ? ", " : " "}${added.join(", ")}${header.slice(end)}`
}

const resourceOf = ({ resource }: ResourceMetadata): URL | undefined => {
  if (resource === undefined) return undefined
  if (/^https?:\/\//i.test(resource) && URL.canParse(resource)) return new URL(resource)
  throw new TypeError("resourceMetadata.resource must be a whole URL, such as https://example.com/mcp.")
}

/** `isEndpoint` takes a path with no closing slash. */
export const make = (metadata: ResourceMetadata, isEndpoint: (path: string) => boolean): ProtectedResource => {
  const resource = resourceOf(metadata)
  const publicPath = resource && barePathOf(resource.pathname)
  const location = resource && `${resource.origin}${wellKnown}${publicPath}${resource.search}`
  const scope = metadata.scopes_supported?.join(" ")

  /** The path that a well-known URL is about. It is empty at the root. */
  const subjectOf = ({ url }: Asking): string => barePathOf(url).slice(wellKnown.length)

  return {
    isAsked: (request) => {
      if (!request.url.startsWith(wellKnown)) return false
      const path = subjectOf(request)
      return path === "" || path === publicPath || (path.startsWith("/") && isEndpoint(path))
    },

    show: (request, responder) => {
      const { method, headers } = request
      if (method === "OPTIONS") {
        const preflight = { ...OriginGuard.preflightHeaders(headers), "access-control-allow-methods": allow }
        return responder.reply(204, { ...anyOrigin, ...preflight }, "")
      }
      if (method !== "GET" && method !== "HEAD") return responder.reply(405, { ...anyOrigin, allow }, "")
      const origin = originOf(request)
      const named = metadata.resource ?? (origin && origin + subjectOf(request))
      if (named === undefined) return responder.reply(400, anyOrigin, "")
      const head = { ...anyOrigin, "content-type": "application/json" }
      responder.reply(200, head, JSON.stringify({ ...metadata, resource: named }))
    },

    pointTo: (denial, request) => {
      const { status, message, challenge = status === 401 ? "Bearer" : undefined } = denial
      if (challenge === undefined) return denial
      const origin = originOf(request)
      const parameters = {
        resource_metadata: location ?? (origin && origin + wellKnown + barePathOf(request.url)),
        // A 403 is about the scopes that one request lacks, which only the hook knows.
        scope: status === 401 ? scope : undefined
      }
      return { status, message, challenge: withParameters(challenge, parameters) }
    }
  }
}
