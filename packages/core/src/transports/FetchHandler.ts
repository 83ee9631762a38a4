/** An endpoint as a Web `fetch` handler, for Workers, Bun, Deno and any framework that takes one. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Latch from "effect/Latch"
import type { Frame } from "../protocol/JsonRpc.ts"
import type { HttpEndpoint, Responder } from "../services/HttpEndpoint.ts"
import { decode, FrameBuffer, headLength, oversized } from "./FrameBuffer.ts"

const encoder = new TextEncoder()
const queuedBytes = 64 * 1024

const readBody = async (request: Request, maxBytes: number): Promise<Frame> => {
  if (request.body === null) return ""
  const bound = Number(request.headers.get("content-length")) > maxBytes ? Math.min(headLength, maxBytes) : maxBytes
  const held = new FrameBuffer()
  const reader = request.body.getReader()
  for (let next = await reader.read(); !next.done; next = await reader.read()) {
    held.append(next.value)
    if (held.length > bound) {
      // Cancelling would make some hosts drop the connection, and the refusal with it.
      reader.releaseLock()
      return oversized(held.take())
    }
  }
  return decode(held.take())
}

/** Gives the handler. Each request runs in one fiber, which is interrupted if the client goes away. */
export const make = (endpoint: HttpEndpoint): Effect.Effect<(request: Request) => Promise<Response>> =>
  Effect.map(Effect.context(), (context) => {
    const run = Effect.runForkWith(context)

    const handle = (request: Request, body: Frame, resolve: (response: Response) => void): void => {
      const url = new URL(request.url)
      const headers: Record<string, string> = { host: url.host, ...Object.fromEntries(request.headers) }
      let responded = false
      const respond = (response: Response): void => {
        responded = true
        resolve(response)
      }
      let open: ReadableStreamDefaultController<Uint8Array> | undefined
      const room = Latch.makeUnsafe()

      const responder: Responder = {
        reply: (status, head, text) => respond(new Response(text === "" ? null : text, { status, headers: head })),
        stream: (status, head) => {
          const source: UnderlyingDefaultSource<Uint8Array> = {
            start: (controller) => void (open = controller),
            pull: () => void room.openUnsafe(),
            cancel: () => {
              open = undefined
              interrupt()
            }
          }
          const strategy = { highWaterMark: queuedBytes, size: (bytes: Uint8Array) => bytes.length }
          respond(new Response(new ReadableStream(source, strategy), { status, headers: head }))
          const write = (chunk: string): Effect.Effect<void> =>
            Effect.suspend(() => {
              if (open === undefined) return Effect.void
              if ((open.desiredSize ?? 0) > 0) return Effect.succeed(open.enqueue(encoder.encode(chunk)))
              room.closeUnsafe()
              return Effect.andThen(room.await, write(chunk))
            })
          return write
        }
      }

      const incoming = { method: request.method, url: url.pathname + url.search, headers, body }
      const fiber = run(Effect.suspend(() => endpoint.handle(incoming, responder)))
      const interrupt = (): void => fiber.interruptUnsafe()
      request.signal.addEventListener("abort", interrupt)
      fiber.addObserver((exit) => {
        request.signal.removeEventListener("abort", interrupt)
        open?.close()
        open = undefined
        // A legacy call outlives its response, and may be waiting to write.
        room.openUnsafe()
        if (Exit.isFailure(exit) && Exit.hasDies(exit)) run(Effect.logError("An HTTP request failed.", exit.cause))
        if (!responded) resolve(new Response(null, { status: 500 }))
      })
    }

    return async (request) => {
      const body = await readBody(request, endpoint.limits.messageBytes).catch(() => undefined)
      if (body === undefined || request.signal.aborted) {
        return new Response("The request's body could not be read.", { status: 400 })
      }
      return new Promise((resolve) => handle(request, body, resolve))
    }
  })
