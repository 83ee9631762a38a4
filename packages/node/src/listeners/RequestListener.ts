/**
 * An endpoint as a `node:http` request listener: one fiber for each request, and no stream for a plain reply.
 *
 * Handling and replying each wait for `setImmediate`. Under load the reads, the handlers and the writes then run in
 * three batches, and no system call comes between two handlers to empty the processor's caches.
 */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import type { Headers, HttpEndpoint, JsonRpc, Responder } from "mcp-negotiate"
import type { IncomingMessage, RequestListener, ServerResponse } from "node:http"
import * as Outflow from "../transports/Outflow.ts"

const headLength = 1024
const empty: Buffer = Buffer.alloc(0)

/** Calls back once, unless the client goes first. Past the limit, the rest of the body is read and dropped. */
const readBody = (request: IncomingMessage, maxBytes: number, done: (body: JsonRpc.Frame) => void): void => {
  if (request.readableEnded) {
    // A framework's body parser came first.
    const { body = "" } = request as { body?: unknown }
    return done(typeof body === "string" || Buffer.isBuffer(body) ? body.toString() : JSON.stringify(body))
  }
  const bound = Number(request.headers["content-length"]) > maxBytes ? Math.min(headLength, maxBytes) : maxBytes
  // One buffer that doubles: a list of pieces would let one-byte pieces cost far more than the limit.
  let held = empty
  let length = 0
  const finish = (body: JsonRpc.Frame): void => {
    held = empty
    done(body)
  }
  const onEnd = (): void => finish(held.toString("utf8", 0, length))
  const onData = (chunk: Buffer): void => {
    if (length === 0) held = chunk
    else {
      const needed = length + chunk.length
      if (needed > held.length) held = Buffer.concat([held], Math.max(needed, length * 2))
      chunk.copy(held, length)
    }
    length += chunk.length
    if (length <= bound) return
    request.off("data", onData).off("end", onEnd)
    finish({ _tag: "Oversized", head: held.toString("utf8", 0, Math.min(length, headLength)) })
  }
  request.on("data", onData).on("end", onEnd)
}

class NodeResponder implements Responder {
  readonly #response: ServerResponse
  #outflow: Outflow.Outflow<never> | undefined

  constructor(response: ServerResponse) {
    this.#response = response
  }

  readonly reply: Responder["reply"] = (status, headers, body) => {
    const response = this.#response
    response.writeHead(status, status === 204 ? headers : { ...headers, "content-length": Buffer.byteLength(body) })
    if (response.req.complete) return void setImmediate(() => response.end(body))
    // Ending may close the socket, and a client that is still sending would then get a reset instead of the answer.
    response.write(body)
    response.req.once("end", () => response.end())
  }

  readonly stream: Responder["stream"] = (status, headers) => {
    const response = this.#response
    // The head goes out in this turn, in one packet with whatever else is ready by then.
    const { socket } = response
    socket?.cork()
    response.writeHead(status, headers).flushHeaders()
    process.nextTick(() => socket?.uncork())
    const outflow = (this.#outflow = Outflow.make(response))
    response.once("close", () => outflow.end(Effect.void))
    return outflow.write
  }

  end(): void {
    if (!this.#response.headersSent) this.reply(500, {}, "")
    if (this.#outflow === undefined) return
    this.#outflow.end(Effect.void)
    this.#response.end()
  }
}

export const make = (
  endpoint: HttpEndpoint,
  run: (effect: Effect.Effect<void>) => Fiber.Fiber<void>
): RequestListener => {
  const handle = (request: IncomingMessage, response: ServerResponse, body: JsonRpc.Frame): void => {
    const responder = new NodeResponder(response)
    const { method = "GET", url = "/" } = request
    const incoming = { method, url, headers: request.headers as Headers, body }
    const fiber = run(Effect.suspend(() => endpoint.handle(incoming, responder)))
    fiber.addObserver((exit) => {
      responder.end()
      if (Exit.isFailure(exit) && Exit.hasDies(exit)) run(Effect.logError("An HTTP request failed.", exit.cause))
    })
    if (fiber.pollUnsafe() !== undefined) return
    const onClose = (): void => {
      if (!response.writableEnded) fiber.interruptUnsafe()
    }
    if (response.destroyed) onClose()
    else response.once("close", onClose)
  }
  return (request, response) =>
    readBody(request, endpoint.limits.messageBytes, (body) => setImmediate(handle, request, response, body))
}
