/** A `fetch` that reaches the scenario's server, at any path, and nothing else. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as FiberSet from "effect/FiberSet"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { ExchangeTransport, HttpRequest } from "mcp-negotiate"
import { Address, endpoint } from "../Address.ts"

type Fetch = (input: string | URL | Request, init?: RequestInit) => Promise<Response>

const { origin } = new URL(endpoint)
const redirects = [301, 302, 303, 307, 308]
const maxRedirects = 20
/** A `Response` with one of these statuses cannot be given a body. */
const bodiless = [204, 205, 304]

/** What the Fetch standard sends to a redirect's target. */
const redirected = (request: HttpRequest, status: number): HttpRequest => {
  if (status !== 303 && (status > 302 || request.method !== "POST")) return request
  const headers = Object.entries(request.headers).filter(([name]) => !name.startsWith("content-"))
  return { method: "GET", headers: Object.fromEntries(headers) }
}

export const make: (transport: ExchangeTransport) => Effect.Effect<Fetch, never, Scope.Scope> = Effect.fnUntraced(
  function* (transport) {
    const [scope, context] = [yield* Effect.scope, yield* Effect.context<never>()]
    const run = yield* FiberSet.makeRuntimePromise()

    const hop = async (url: URL, sent: HttpRequest, request: Request, hops: number): Promise<Response> => {
      const { signal, redirect } = request
      signal.throwIfAborted()
      if (url.origin !== origin) throw new TypeError(`A simulation has no server at ${url.origin}.`)
      const exchange = Scope.forkUnsafe(scope)
      const close = Scope.close(exchange, Exit.void)
      const asked = transport.exchange(sent).pipe(
        Effect.provideService(Address, url),
        Scope.provide(exchange),
        Effect.onError(() => close)
      )
      const { status, headers, body } = await run(asked, { signal }).catch((error: unknown) => {
        throw signal.aborted ? signal.reason : error
      })
      // To close it while the head is awaited would be recorded as the server's breaking the connection.
      const abort = () => Effect.runForkWith(context)(close)
      if (signal.aborted) abort()
      else signal.addEventListener("abort", abort)

      if (redirects.includes(status) && headers.location !== undefined && redirect !== "manual") {
        await run(close)
        if (redirect === "error" || hops === maxRedirects) throw new TypeError("A redirect was not followed.")
        return hop(new URL(headers.location, url), redirected(sent, status), request, hops + 1)
      }
      const streamed = (text: Exclude<typeof body, string>) => {
        // Closing the exchange ends its body, which a reader must not take for a whole one.
        const ending = Stream.suspend(() => (signal.aborted ? Stream.fail<unknown>(signal.reason) : Stream.empty))
        const bytes = Stream.ensuring(Stream.concat(Stream.encodeText(text), ending), close)
        return Stream.toReadableStreamWith(bytes, context)
      }
      const content = body === "" || bodiless.includes(status) ? null : typeof body === "string" ? body : streamed(body)
      const response = new Response(content, { status, headers: headers as Record<string, string> })
      return Object.defineProperties(response, { url: { value: url.href }, redirected: { value: hops > 0 } })
    }

    return async (input, init) => {
      const request = new Request(input, init)
      const sent = {
        method: request.method as HttpRequest["method"],
        headers: Object.fromEntries(request.headers),
        body: (await request.text()) || undefined
      }
      return hop(new URL(request.url), sent, request, 0)
    }
  }
)
