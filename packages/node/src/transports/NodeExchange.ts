/** One HTTP exchange over `node:http`. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { type Headers, type HttpReply, type HttpTransport, TransportError } from "mcp-negotiate"
import * as Http from "node:http"
import * as Https from "node:https"
import type { LookupFunction } from "node:net"
import * as Inflow from "./Inflow.ts"

export interface Options {
  readonly agent?: Http.Agent | undefined
  readonly proxy?: "env" | undefined
  /** Finds the address of a host that is reached with no proxy. */
  readonly lookup?: LookupFunction | undefined
}

// `timeout` closes only idle sockets, and does so before the 5 seconds after which many servers would.
const pooling = { keepAlive: true, timeout: 4000 }
/** An event stream usually ends just after its response. Cutting it first would cost a connection for every call. */
const lingerMs = 100
const decoder = new TextDecoder()

const failure = (error: unknown, { origin }: URL, sent: boolean): TransportError => {
  const { code } = error as NodeJS.ErrnoException
  const detail = code === undefined ? "" : ` (${code})`
  return sent
    ? new TransportError({ kind: "network", message: `the exchange with ${origin} broke${detail}` })
    : new TransportError({ kind: "unreachable", message: `could not connect to ${origin}${detail}` })
}

const replyOf = (response: Http.IncomingMessage, url: URL): HttpReply => {
  const status = response.statusCode ?? 0
  const cookies = response.headers["set-cookie"]
  const headers = (cookies ? { ...response.headers, "set-cookie": cookies.join(", ") } : response.headers) as Headers
  if (response.complete) {
    const bytes = response.read() as Buffer | null
    return { status, headers, body: bytes === null ? "" : decoder.decode(bytes) }
  }
  const inflow = Inflow.make(response)
  response.on("end", inflow.end).on("error", (error) => inflow.end(failure(error, url, true)))
  return { status, headers, body: Stream.decodeText(inflow.bytes) }
}

const exchangeThrough =
  (agent: Http.Agent): HttpTransport.Exchange =>
  ({ url, method, headers, body }) => {
    let request: Http.ClientRequest | undefined
    let response: Http.IncomingMessage | undefined
    let aborted = false
    const cut = (): void => {
      if (response?.complete) response.resume()
      else request?.destroy()
    }
    const abort = (exit: Exit.Exit<unknown, unknown>): Effect.Effect<void> =>
      Effect.sync(() => {
        aborted = true
        if (response?.complete === false && Exit.isSuccess(exit)) setTimeout(cut, lingerMs).unref()
        else cut()
      })

    const attempt = (resume: (reply: Effect.Effect<HttpReply, TransportError>) => void): void => {
      const secure = url.protocol === "https:"
      let sent = false
      const current = (secure ? Https : Http).request(url, { agent, method, headers, joinDuplicateHeaders: true })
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
        else resume(Effect.fail(failure(error, url, sent)))
      })
      current.on("upgrade", (_, socket) => {
        socket.destroy()
        resume(Effect.fail(failure({ code: "status 101" }, url, true)))
      })
      current.on("response", (head) => {
        response = head
        // By the next tick the parser has seen the rest of the packet, which is often the whole body.
        process.nextTick(() => resume(Effect.succeed(replyOf(head, url))))
      })
    }

    return Effect.flatMap(Effect.scope, (scope) =>
      Effect.andThen(
        Scope.addFinalizerExit(scope, abort),
        Effect.callback<HttpReply, TransportError>((resume) => {
          try {
            attempt(resume)
          } catch (error) {
            resume(Effect.fail(failure(error, url, false)))
          }
        })
      )
    )
  }

export const make = ({ agent, lookup }: Options): HttpTransport.Exchange => {
  const plain = exchangeThrough(agent ?? new Http.Agent({ ...pooling, ...(lookup && { lookup }) }))
  const secure = exchangeThrough(agent ?? new Https.Agent({ ...pooling, ...(lookup && { lookup }) }))
  return (request) => Effect.suspend(() => (request.url.protocol === "https:" ? secure : plain)(request))
}
