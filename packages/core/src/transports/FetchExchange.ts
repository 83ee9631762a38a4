/** One HTTP exchange through Effect's `HttpClient`: the user's own if there is one, else `fetch`. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as FetchHttpClient from "effect/http/FetchHttpClient"
import * as HttpClient from "effect/http/HttpClient"
import type { HttpClientError } from "effect/http/HttpClientError"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Predicate from "effect/Predicate"
import * as Stream from "effect/Stream"
import { type HttpReply, TransportError } from "../services/Transport.ts"
import * as FetchTimeouts from "./FetchTimeouts.ts"
import type { Exchange } from "./HttpTarget.ts"

/** The codes by which Node and Bun name a failure that came before the request was sent. */
const neverSent =
  /ECONNREFUSED|ENOTFOUND|EAI_AGAIN|CONNECT_TIMEOUT|CERT|UNABLE_TO_VERIFY|WRONG_VERSION_NUMBER|PACKET_LENGTH|HANDSHAKE|ConnectionRefused|FailedToOpenSocket/
/** All that Chromium, Firefox and Safari say, whatever went wrong. */
const hidden = /^(Failed to fetch|NetworkError when attempting|Load failed)/

const rootOf = (error: unknown, depth = 0): { code?: unknown; message?: unknown; syscall?: unknown } => {
  if (!Predicate.isObject(error)) return {}
  return typeof error.code !== "string" && error.cause && depth < 8 ? rootOf(error.cause, depth + 1) : error
}

// A runtime's own message may quote the URL or a header, so only a code or a known phrase is repeated.
const failure = (error: unknown, { origin }: URL, answered: boolean): TransportError => {
  const { code, message, syscall } = rootOf(error)
  const text = String(message)
  const blocked = text === "bad port"
  const detail = typeof code === "string" ? ` (${code})` : blocked ? " (fetch does not allow that port)" : ""
  const deno = text.includes(": client error (Connect)")
  if (!answered && (neverSent.test(detail) || syscall === "connect" || blocked || deno)) {
    return new TransportError({ kind: "unreachable", message: `could not connect to ${origin}${detail}` })
  }
  return !answered && hidden.test(text)
    ? new TransportError({ kind: "opaque", message: `the browser could not reach ${origin}, or CORS refused it` })
    : new TransportError({ kind: "network", message: `the exchange with ${origin} broke${detail}` })
}

const replyOf = (response: HttpClientResponse, url: URL): Effect.Effect<HttpReply, TransportError> => {
  if (response.status === 0) {
    const message = `${url.origin} answered with a redirect, whose target a browser hides; use the final URL`
    // The request has left, and a 303 may even come after it has run.
    return Effect.fail(new TransportError({ kind: "opaque", message }))
  }
  const body = response.stream.pipe(
    Stream.catch((error) =>
      error.reason._tag === "EmptyBodyError" ? Stream.empty : Stream.fail(failure(error, url, true))
    ),
    Stream.decodeText()
  )
  return Effect.succeed({ status: response.status, headers: response.headers, body })
}

/** Before 4.2.1, Effect keeps the first `fetch` that it finds, and misses one that a program puts in its place later. */
const currentFetch: typeof fetch = (input, init) => fetch(input, init)

let built: HttpClient.HttpClient | undefined
const fetchClient = (): HttpClient.HttpClient =>
  (built ??= Effect.service(HttpClient.HttpClient).pipe(
    Effect.provide(FetchHttpClient.layer),
    Effect.provideService(FetchHttpClient.Fetch, currentFetch),
    Effect.runSync
  ))

const services = [HttpClient.HttpClient, FetchHttpClient.Fetch, FetchHttpClient.RequestInit] as const

/** `captured` is the context that a layer was built in; the caller's own comes on top of it. */
export const make =
  (captured: Context.Context<never> = Context.empty()): Exchange =>
  ({ url, method, headers, body }) =>
    Effect.contextWith((current: Context.Context<never>) => {
      const context = Context.merge(Context.pick(...services)(captured), current)
      const client = Context.getOrUndefined(context, HttpClient.HttpClient) ?? fetchClient()
      const init = Context.getOrUndefined(context, FetchHttpClient.RequestInit)
      const head = HttpClientRequest.make(method)(url.href, { headers })
      const request = body === undefined ? head : HttpClientRequest.bodyText(head, body, headers["content-type"])
      return FetchTimeouts.lift(HttpClient.withScope(client).execute(request), method, url).pipe(
        Effect.provideService(FetchHttpClient.RequestInit, { ...init, redirect: "manual" }),
        // Its spans would record the query and the session id, and its trace headers fail CORS.
        Effect.provideService(HttpClient.TracerDisabledWhen, () => true),
        Effect.provideContext(context),
        // A client that fails on a status, as `filterStatusOk` does, must not hide the evidence.
        Effect.catch((error: HttpClientError) =>
          error.response === undefined ? Effect.fail(failure(error, url, false)) : Effect.succeed(error.response)
        ),
        Effect.flatMap((response) => replyOf(response, url))
      )
    })
