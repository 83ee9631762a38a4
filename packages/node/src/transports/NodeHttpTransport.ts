/** `HttpTransport` over `node:http`: faster than `fetch`, and with no timeout of its own on a quiet stream. */
import * as Layer from "effect/Layer"
import { type ExchangeTransport, type Headers, type HeadersFunction, HttpTransport, Transport } from "mcp-negotiate"
import type * as Http from "node:http"
import * as Cookies from "./Cookies.ts"
import * as NodeExchange from "./NodeExchange.ts"

/** What the transport sends, and through what. */
export interface Options<Given = Headers> {
  /** Sent with every request. A function is asked at the start, and again after each 401. */
  readonly headers?: Given | undefined
  /** For a proxy, a private certificate authority or a client certificate. Default: a keep-alive agent. */
  readonly agent?: Http.Agent | undefined
  /** With "env", follows `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`, unless there is an `agent`. Default: no proxy. */
  readonly proxy?: "env" | undefined
}

/** The transport to the server at a URL. Idle connections close by themselves and keep no process alive. */
export const make = (url: string | URL, options: Options<Headers | HeadersFunction> = {}): ExchangeTransport =>
  HttpTransport.make(url, { headers: options.headers, exchange: Cookies.keep(NodeExchange.make(options)) })

/** Provides `make` as the `Transport`. */
export const layer = (url: string | URL, options?: Options<Headers | HeadersFunction>): Layer.Layer<Transport> =>
  Layer.sync(Transport, () => make(url, options))
