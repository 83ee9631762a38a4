/** One HTTP exchange over `node:http`. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { type Headers, type HttpReply, type HttpTransport, TransportError } from "mcp-negotiate"
import type * as Http from "node:http"
import type { LookupFunction } from "node:net"
import * as Builtins from "../Builtins.ts"
import { userAgent } from "../Version.ts"
import * as Inflate from "./Inflate.ts"
import * as Inflow from "./Inflow.ts"
import * as Proxy from "./Proxy.ts"
import * as Reason from "./Reason.ts"

export interface Options {
  /** Makes every connection, so `proxy` does not apply beside it. */
  readonly agent?: Http.Agent | undefined
  readonly proxy?: "env" | undefined
  /** Finds the address of a host that is reached with no proxy. */
  readonly lookup?: LookupFunction | undefined
}

export interface Reply extends HttpReply {
  /** Each `Set-Cookie` by itself. Once they are joined, a comma inside one cannot be told from one between two. */
  readonly cookies?: ReadonlyArray<string> | undefined
}

export type Exchange = (
  request: Parameters<HttpTransport.Exchange>[0]
) => Effect.Effect<Reply, TransportError, Scope.Scope>

// `timeout` closes only idle sockets, and does so before the 5 seconds after which many servers would.
export const pooling = { keepAlive: true, timeout: 4000 }
/** An event stream usually ends just after its response. Cutting it first would cost a connection for every call. */
const lingerMs = 100
const decoder = new TextDecoder()

const failure = (error: unknown, { origin }: URL, sent: boolean, proxy?: Proxy.Proxy): TransportError => {
  const reason = Reason.of(error)
  const detail = reason === undefined ? "" : ` (${reason})`
  const way = proxy === undefined || error instanceof Reason.Explained ? "" : ` through ${Proxy.describe(proxy)}`
  return sent
    ? new TransportError({ kind: "network", message: `the exchange with ${origin}${way} broke${detail}` })
    : new TransportError({ kind: "unreachable", message: `could not connect to ${origin}${way}${detail}` })
}

const bodyOf = (response: Http.IncomingMessage, url: URL, proxy?: Proxy.Proxy): HttpReply["body"] => {
  const encoding = response.headers["content-encoding"]
  const textOf = (bytes: Inflow.Inflow["bytes"]): HttpReply["body"] =>
    Stream.decodeText(encoding === undefined ? bytes : Inflate.body(bytes, encoding, url.origin))
  if (response.complete) {
    const bytes = response.read() as Buffer | null
    if (bytes === null) return ""
    return encoding === undefined ? decoder.decode(bytes) : textOf(Stream.succeed(bytes))
  }
  const inflow = Inflow.make(response)
  response.on("end", inflow.end).on("error", (error) => inflow.end(failure(error, url, true, proxy)))
  return textOf(inflow.bytes)
}

const replyOf = (response: Http.IncomingMessage, url: URL, proxy?: Proxy.Proxy): Reply => {
  const cookies = response.headers["set-cookie"]
  const headers = (cookies ? { ...response.headers, "set-cookie": cookies.join(", ") } : response.headers) as Headers
  const status = response.statusCode ?? 0
  // Outside a tunnel, a proxy's refusal looks like the server's.
  const via = proxy !== undefined && url.protocol === "http:" && status >= 300 ? Proxy.describe(proxy) : undefined
  return { status, headers, body: bodyOf(response, url, proxy), cookies, via }
}

const exchangeThrough =
  (connection: Pick<Http.RequestOptions, "agent" | "lookup">, proxy?: Proxy.Proxy): Exchange =>
  ({ url, method, headers: given, body }) => {
    const secure = url.protocol === "https:"
    const forwarder = secure ? undefined : proxy
    const headers: Http.OutgoingHttpHeaders = { "user-agent": userAgent, ...given }
    const options: Http.RequestOptions = { ...connection, method, headers, joinDuplicateHeaders: true }
    if (forwarder !== undefined) {
      // Its agent would take the destination from a `Host` header, and words the head before it has seen the body.
      options.path = url.origin + url.pathname + url.search
      if (body !== undefined) headers["content-length"] = Buffer.byteLength(body)
    }
    let request: Http.ClientRequest | undefined
    let response: Http.IncomingMessage | undefined
    let aborted = false
    const cut = (): void => {
      if (response?.complete) response.resume()
      // Unlike `destroy`, this is heard by an agent that is still waiting for its proxy.
      else request?.abort()
    }
    const abort = (exit: Exit.Exit<unknown, unknown>): Effect.Effect<void> =>
      Effect.sync(() => {
        aborted = true
        if (response?.complete === false && Exit.isSuccess(exit)) setTimeout(cut, lingerMs).unref()
        else cut()
      })

    const attempt = (resume: (reply: Effect.Effect<Reply, TransportError>) => void): void => {
      let sent = false
      const current = (secure ? Builtins.https() : Builtins.http()).request(url, options)
      request = current
      const send = (): void => {
        if (current.destroyed || current.socket?.writable !== true || current.socket.readableEnded) return
        sent = true
        current.end(body)
      }
      // A request that was written is never sent again, since it may have run. So nothing is written until the
      // socket is known to be good: a new one has connected, and an idle one has been polled for the server's close.
      current.on("socket", (socket) => {
        if (socket.connecting) socket.once(secure ? "secureConnect" : "connect", send)
        else setImmediate(() => setImmediate(send))
      })
      current.on("error", (error) => {
        if (!sent && current.reusedSocket && !aborted) attempt(resume)
        else resume(Effect.fail(failure(error, url, sent, proxy)))
      })
      current.on("upgrade", (_, socket) => {
        socket.destroy()
        resume(Effect.fail(failure({ code: "status 101" }, url, true, proxy)))
      })
      current.on("response", (head) => {
        response = head
        if (forwarder !== undefined && head.statusCode === 407) {
          return resume(Effect.fail(failure(Proxy.refusal(forwarder, 407), url, false)))
        }
        // By the next tick the parser has seen the rest of the packet, which is often the whole body.
        process.nextTick(() => resume(Effect.succeed(replyOf(head, url, proxy))))
      })
    }

    return Effect.flatMap(Effect.scope, (scope) =>
      Effect.andThen(
        Scope.addFinalizerExit(scope, abort),
        Effect.callback<Reply, TransportError>((resume) => {
          try {
            attempt(resume)
          } catch (error) {
            resume(Effect.fail(failure(error, url, false)))
          }
        })
      )
    )
  }

const exchangeByProxy = async (url: URL): Promise<Exchange | undefined> => {
  const proxy = await Proxy.forUrl(url)
  if (proxy === undefined) return undefined
  const { forward, tunnel } = await import("./ProxyAgents.ts")
  return exchangeThrough({ agent: url.protocol === "https:" ? tunnel(proxy, true, pooling) : forward(proxy) }, proxy)
}

export const followsEnv = ({ agent, proxy }: Options): boolean => proxy === "env" && agent === undefined

export const make = (options: Options): Exchange => {
  const { agent, lookup } = options
  const plain = exchangeThrough({ agent: agent ?? new (Builtins.http().Agent)(pooling), ...(lookup && { lookup }) })
  const secure = exchangeThrough({ agent: agent ?? new (Builtins.https().Agent)(pooling), ...(lookup && { lookup }) })
  const direct: Exchange = (request) =>
    Effect.suspend(() => (request.url.protocol === "https:" ? secure : plain)(request))
  if (!followsEnv(options)) return direct

  const byOrigin = new Map<string, Exchange>()
  return (request) =>
    Effect.suspend(() => {
      const { url } = request
      const known = byOrigin.get(url.origin)
      if (known !== undefined) return known(request)
      const finding = Effect.tryPromise({
        try: () => exchangeByProxy(url),
        catch: (error) => failure(error, url, false)
      })
      return Effect.flatMap(finding, (found) => {
        const exchange = byOrigin.get(url.origin) ?? found ?? direct
        byOrigin.set(url.origin, exchange)
        return exchange(request)
      })
    })
}
