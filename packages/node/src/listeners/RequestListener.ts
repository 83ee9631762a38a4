/**
 * An endpoint as a `node:http` request listener: one fiber for each request, and no stream for a plain reply.
 *
 * Handling and replying each wait for `setImmediate`. Under load the reads, the handlers and the writes then run in
 * three batches, and no system call comes between two handlers to empty the processor's caches.
 */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import { type Headers, HttpAdapter, type HttpEndpoint, Log, type Responder } from "mcp-negotiate"
import type { IncomingMessage, ServerResponse } from "node:http"
import type { Socket } from "node:net"
import * as Outflow from "../transports/Outflow.ts"
import * as ParsedBody from "./ParsedBody.ts"

/** A request that a framework's test tool injects has no `complete`. */
const hasArrived = (request: IncomingMessage): boolean => request.complete || request.readableEnded

/** Nothing is taken from the socket until it is asked for, so a body that has to wait holds its sender back. */
const nextPiece = (request: IncomingMessage): Effect.Effect<Uint8Array | undefined> => {
  const next: Effect.Effect<Uint8Array | undefined> = Effect.suspend(() => {
    // Asking for more than a whole body has left would only set off events that nobody waits for.
    const piece =
      request.complete && request.readableLength === 0 && request.readableDidRead
        ? null
        : (request.read() as Buffer | string | null)
    if (piece !== null) return Effect.succeed(typeof piece === "string" ? Buffer.from(piece) : piece)
    if (hasArrived(request)) return Effect.undefined
    return Effect.callback((resume) => {
      const stop = (): void => void request.off("readable", wake).off("end", wake)
      const wake = (): void => {
        stop()
        resume(next)
      }
      request.on("readable", wake).on("end", wake)
      return Effect.sync(stop)
    })
  })
  return next
}

/** The responses that wait their turn on a connection. Node does not close them when that is lost. */
const pipelined = new WeakMap<Socket, Set<ServerResponse>>()

const closeWith = (socket: Socket, response: ServerResponse): void => {
  const waiting = pipelined.get(socket) ?? new Set()
  if (!pipelined.has(socket)) socket.once("close", () => waiting.forEach((one) => one.destroy().emit("close")))
  pipelined.set(socket, waiting.add(response))
  response.once("socket", () => waiting.delete(response))
}

class NodeResponder implements Responder {
  readonly #response: ServerResponse
  #outflow: Outflow.Outflow<never> | undefined

  constructor(response: ServerResponse) {
    this.#response = response
  }

  readonly reply: Responder["reply"] = (status, headers, body) => {
    const response = this.#response
    // An application's own timeout may have answered first.
    if (response.headersSent) return
    response.writeHead(status, status === 204 ? headers : { ...headers, "content-length": Buffer.byteLength(body) })
    if (hasArrived(response.req)) return void setImmediate(() => response.end(body))
    // Ending may close the socket, and a client that is still sending would then get a reset instead of the answer.
    response.write(body)
    response.req.once("end", () => response.end())
  }

  readonly stream: Responder["stream"] = (status, headers) => {
    const response = this.#response
    if (response.headersSent) return () => Effect.void
    // The head goes out in this turn, in one packet with whatever else is ready by then.
    const { socket } = response
    socket?.cork()
    response.writeHead(status, headers).flushHeaders()
    process.nextTick(() => socket?.uncork())
    const outflow = (this.#outflow = Outflow.make(response, true))
    response.once("close", () => outflow.end(Effect.void))
    return outflow.write
  }

  finish(): Effect.Effect<void> {
    return Effect.callback((resume) => {
      this.end()
      const done = (): void => resume(Effect.void)
      if (this.#response.destroyed || this.#response.writableFinished) done()
      else this.#response.once("finish", done).once("close", done)
    })
  }

  end(): void {
    const { req: request } = this.#response
    // What is left of the body is read and dropped.
    if (!request.complete || request.readableLength > 0) request.resume()
    this.reply(500, {}, "")
    if (this.#outflow === undefined) return
    this.#outflow.end(Effect.void)
    this.#outflow = undefined
    this.#response.end()
  }
}

/** What a framework knows better than the request itself does. */
export interface Routed {
  readonly url: string | undefined
  /** Undefined if the body is still to be read. */
  readonly parsed: ParsedBody.Parsed | undefined
}

export type Listener = (request: IncomingMessage, response: ServerResponse, routed?: Routed) => void

/** Another listener would take the body before we do. It still gets each piece that we read. */
export const holdBody = (request: IncomingMessage): void => {
  if (request.readableFlowing === true) request.pause()
}

/** `onAnswered` hears of each request that the endpoint is done with, and no longer counts. */
export const make = (
  endpoint: HttpEndpoint,
  run: (effect: Effect.Effect<void>) => Fiber.Fiber<void>,
  onAnswered?: (request: IncomingMessage) => void
): Listener => {
  const handle = (request: IncomingMessage, response: ServerResponse, { url = "/", parsed }: Routed): void => {
    const responder = new NodeResponder(response)
    const { method = "GET", socket } = request
    const next = parsed === undefined ? nextPiece(request) : ParsedBody.pieces(parsed, endpoint.limits)
    const unread = { method, url, headers: request.headers as Headers, address: socket?.remoteAddress, next }
    const fiber = run(HttpAdapter.handle(endpoint, unread, responder))
    fiber.addObserver((exit) => {
      responder.end()
      onAnswered?.(request)
      if (Exit.isFailure(exit) && Exit.hasDies(exit)) run(Log.error("An HTTP request failed.", exit.cause))
    })
    if (fiber.pollUnsafe() !== undefined) return
    const onClose = (): void => {
      if (!response.writableEnded) fiber.interruptUnsafe()
    }
    if (response.destroyed) onClose()
    else response.on("close", onClose)
  }
  return (request, response, routed) => {
    if (response.socket === null) closeWith(request.socket, response)
    holdBody(request)
    const parsed = request.readableEnded ? (request as ParsedBody.Parsed) : undefined
    setImmediate(handle, request, response, routed ?? { url: request.url, parsed })
  }
}
