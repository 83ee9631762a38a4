/** Where a client's HTTP requests go, and what each carries there. Nothing leaves the origin that the user named. */
import * as Effect from "effect/Effect"
import * as Base64 from "effect/encoding/Base64"
import * as Result from "effect/Result"
import type * as Scope from "effect/Scope"
import type { Headers } from "../protocol/Headers.ts"
import { type HttpReply, type HttpRequest, TransportError } from "../services/Transport.ts"

/** One raw HTTP exchange. It follows no redirect, and closing the scope aborts it. */
export type Exchange = (
  request: HttpRequest & { readonly url: URL }
) => Effect.Effect<HttpReply, TransportError, Scope.Scope>

export interface HttpTarget {
  readonly url: URL
  /** Whether the URL or the static headers hold anything that may be a credential. */
  readonly credentials: boolean
  /** An exchange with the static headers, after redirects. The reply's `url` is the one that answered. */
  readonly send: (
    url: URL,
    request: HttpRequest
  ) => Effect.Effect<HttpReply & { readonly url: URL }, TransportError, Scope.Scope>
}

const maxRedirects = 5

const parseUrl = (text: string | URL, base?: URL): URL | undefined =>
  Result.getOrUndefined(Result.try(() => new URL(text, base)))

/** What a server's reference points to, if that is on the same origin. */
export const sameOrigin = (reference: string, base: URL): URL | undefined => {
  const url = parseUrl(reference, base)
  if (url?.origin !== base.origin || url.protocol !== base.protocol) return undefined
  url.username = url.password = ""
  return url
}

/** Only here is it known which URL a relative `Location` is relative to. */
const resolved = (headers: Headers, base: URL): Headers => {
  if (headers.location === undefined) return headers
  const { location, ...rest } = headers
  const url = parseUrl(location, base)
  return url === undefined ? rest : { ...rest, location: url.href }
}

const basic = ({ username, password }: URL): string => {
  const octets = `${username}:${password}`.replace(/%([\da-f]{2})/gi, (_, hex: string) =>
    String.fromCharCode(Number.parseInt(hex, 16))
  )
  return `Basic ${Base64.encode(Uint8Array.from(octets, (octet) => octet.charCodeAt(0)))}`
}

const refuse = (message: string): Result.Result<never, TransportError> =>
  Result.fail(new TransportError({ kind: "unreachable", message }))

/** Headers as HTTP carries them. A refusal never quotes a value, nor a name that may be a whole pasted header. */
export const normalise = (given: Headers): Result.Result<Record<string, string>, TransportError> => {
  const headers: Record<string, string> = {}
  for (const [key, text] of Object.entries(given)) {
    if (text === undefined) continue
    const [name, value] = [key.trim().toLowerCase(), text.trim()]
    if (!/^[\w!#$%&'*+.^`|~-]+$/.test(name)) return refuse("a header's name holds a character that HTTP does not allow")
    if (!/^[\t\x20-\x7e\x80-\xff]*$/.test(value)) {
      return refuse(`the value of the ${name} header holds a character that HTTP does not allow`)
    }
    headers[name] = value
  }
  return Result.succeed(headers)
}

export const make = (
  address: string | URL,
  given: Headers,
  exchange: Exchange
): Result.Result<HttpTarget, TransportError> => {
  const url = parseUrl(address)
  if (url?.protocol !== "http:" && url?.protocol !== "https:") {
    return refuse("the server's address is not a valid URL that starts with http:// or https://")
  }
  return Result.map(normalise(given), (fixed) => {
    if (url.username !== "" || url.password !== "") fixed.authorization ??= basic(url)
    url.username = url.password = url.hash = ""
    const hop = (to: URL, request: HttpRequest, redirects: number): ReturnType<HttpTarget["send"]> =>
      Effect.flatMap(
        exchange({ url: to, method: request.method, headers: { ...fixed, ...request.headers }, body: request.body }),
        ({ status, headers, body, via }) => {
          const location = (status === 307 || status === 308) && redirects < maxRedirects ? headers.location : undefined
          const next = location === undefined ? undefined : sameOrigin(location, to)
          return next === undefined
            ? Effect.succeed({ status, headers: resolved(headers, to), body, via, url: to })
            : hop(next, request, redirects + 1)
        }
      )
    return {
      url,
      credentials: url.search !== "" || Object.keys(fixed).length > 0,
      send: (to, request) => hop(to, request, 0)
    }
  })
}
