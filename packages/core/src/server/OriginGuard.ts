/** The checks on `Host` and `Origin` that keep web pages away from a server, and the CORS headers that let some in. */
import type * as HttpAdmission from "../machines/server/HttpAdmission.ts"
import { Header, type Headers } from "../protocol/Headers.ts"
import type { HttpOptions } from "../services/HttpEndpoint.ts"

export interface OriginGuard {
  readonly isOurHost: (headers: Headers) => boolean
  readonly originOf: (headers: Headers) => HttpAdmission.Event["origin"]
  /** The CORS headers of any response to this request, if its origin is invited. */
  readonly corsHeaders: (headers: Headers) => Readonly<Record<string, string>> | undefined
}

export const hostnameOf = (host: string): string => host.replace(/:\d*$/, "").toLowerCase()

export const isLoopback = (hostname: string): boolean => /^(localhost|127(\.\d{1,3}){3}|\[::1\])$/.test(hostname)

const standardHeaders = ["accept", "authorization", "content-type", ...Object.values(Header)].join(", ")

/** The further headers of a preflight's response. `Mcp-Param-*` cannot be listed ahead, so what is asked for is allowed. */
export const preflightHeaders = (headers: Headers): Readonly<Record<string, string>> => {
  const asked = headers["access-control-request-headers"]
  return {
    "access-control-allow-methods": "POST, GET, DELETE",
    "access-control-allow-headers":
      asked !== undefined && /^[\w\s,.!#$%&'*+^`|~-]+$/.test(asked) ? `${standardHeaders}, ${asked}` : standardHeaders,
    "access-control-max-age": "7200"
  }
}

export const make = ({ allowedHosts, cors }: HttpOptions): OriginGuard => {
  const hosts = typeof allowedHosts === "object" ? new Set(allowedHosts.map(hostnameOf)) : undefined
  const origins = new Set(typeof cors === "object" ? cors.map((origin) => origin.replace(/\/$/, "").toLowerCase()) : [])
  const isOurs = (hostname: string): boolean => (hosts === undefined ? isLoopback(hostname) : hosts.has(hostname))
  const isInvited = (origin: string): boolean => cors === "any" || origins.has(origin.toLowerCase())
  /** Nearly every request names the same host. */
  let lastGoodHost: string | undefined

  return {
    isOurHost: ({ host = "" }) => {
      if (host !== lastGoodHost && allowedHosts !== "any" && !isOurs(hostnameOf(host))) return false
      lastGoodHost = host
      return true
    },
    originOf: ({ origin }) => {
      if (origin === undefined) return "ours"
      if (isInvited(origin)) return "invited"
      // Under "any", a page that matches the Host proves nothing, because a rebound name matches too.
      return isOurs(hostnameOf(origin.replace(/^https?:\/\//i, ""))) ? "ours" : "foreign"
    },
    corsHeaders: ({ origin }) =>
      origin === undefined || !isInvited(origin)
        ? undefined
        : {
            "access-control-allow-origin": cors === "any" ? "*" : origin,
            "access-control-expose-headers": `${Header.session}, ${Header.version}, www-authenticate, retry-after`,
            vary: "origin"
          }
  }
}
