/** A client's side of Streamable HTTP, with HTTP+SSE as its fallback. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Result from "effect/Result"
import type { Headers } from "../protocol/Headers.ts"
import { type ExchangeTransport, Transport } from "../services/Transport.ts"
import * as FetchExchange from "./FetchExchange.ts"
import * as HttpTarget from "./HttpTarget.ts"
import type { HeadersFunction } from "./Keeper.ts"
import * as SseTransport from "./SseTransport.ts"
import * as Wrap from "./Wrap.ts"

export type { Exchange } from "./HttpTarget.ts"

/** What an HTTP transport sends, and through what. */
export interface Options<Given = Headers> {
  /** Sent with every request. A function is asked at the start, and again after each 401. */
  readonly headers?: Given | undefined
  /** Carries each request. Default: the `HttpClient` in context, else `fetch`. */
  readonly exchange?: HttpTarget.Exchange | undefined
  /** Whether requests carry credentials. Default: whether there are headers, or the URL has a user or a query. */
  readonly credentials?: boolean | undefined
}

/** Effect's service, by its key alone, so that asking for it loads nothing. */
const HttpClient = Context.Service<unknown>("effect/HttpClient")

/** The transport to the server at a URL. With a bad URL or header, every exchange fails and names the cause. */
export const make = (url: string | URL, options: Options<Headers | HeadersFunction> = {}): ExchangeTransport => {
  const { headers = {} } = options
  if (typeof headers === "function") return Wrap.headers(make(url, { ...options, headers: {} }), headers)
  return Result.match(HttpTarget.make(url, headers, options.exchange ?? FetchExchange.make()), {
    onFailure: (error): ExchangeTransport => ({
      kind: "exchange",
      name: "http",
      credentials: false,
      exchange: () => Effect.fail(error)
    }),
    onSuccess: (target): ExchangeTransport => ({
      kind: "exchange",
      name: "http",
      key: target.url.origin + target.url.pathname,
      credentials: options.credentials ?? target.credentials,
      exchange: (request) => target.send(target.url, request),
      fallback: SseTransport.make(target)
    })
  })
}

/** Provides `make` as the `Transport`. An `HttpClient` given to this layer is used, and taken to add credentials. */
export const layer = (url: string | URL, options: Options<Headers | HeadersFunction> = {}): Layer.Layer<Transport> =>
  Layer.effect(
    Transport,
    Effect.map(Effect.context(), (context) => {
      if (options.exchange !== undefined) return make(url, options)
      const own = Context.getOrUndefined(context, HttpClient) !== undefined
      return make(url, {
        headers: options.headers,
        exchange: FetchExchange.make(context),
        credentials: options.credentials ?? (own || undefined)
      })
    })
  )
