/** An endpoint as a Web `fetch` handler, for Workers, Bun, Deno and any framework that takes one. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Latch from "effect/Latch"
import * as Log from "../runtime/Log.ts"
import type { HttpEndpoint, Responder } from "../services/HttpEndpoint.ts"
import * as HttpAdapter from "./HttpAdapter.ts"

const encoder = new TextEncoder()

/** A host takes a piece whole, however slow its client, so a body goes in pieces of this size. */
const pieceBytes = 64 * 1024

/** How long a host may take to begin to read a response. */
const unreadMs = 1000

/** Responses share their headers, and the `Response` of Hono's Node adapter writes a length into the object that it is given. */
const initOf = (status: number, headers: Readonly<Record<string, string>>): ResponseInit => ({
  status,
  headers: { ...headers }
})

class FetchResponder implements Responder {
  hasResponded = false
  readonly #respond: (response: Response) => void
  readonly #onCancel: () => void
  readonly #taken = Latch.makeUnsafe()
  #body: ReadableStream<Uint8Array> | undefined
  #open: ReadableStreamDefaultController<Uint8Array> | undefined

  constructor(respond: (response: Response) => void, onCancel: () => void) {
    this.#respond = (response) => {
      this.hasResponded = true
      respond(response)
    }
    this.#onCancel = onCancel
  }

  #start(status: number, headers: Readonly<Record<string, string>>): void {
    const source: UnderlyingDefaultSource<Uint8Array> = {
      start: (controller) => void (this.#open = controller),
      pull: () => void this.#taken.openUnsafe(),
      cancel: () => {
        this.#open = undefined
        this.#onCancel()
      }
    }
    const strategy = { highWaterMark: pieceBytes, size: (bytes: Uint8Array) => bytes.length }
    this.#body = new ReadableStream(source, strategy)
    this.#respond(new Response(this.#body, initOf(status, headers)))
  }

  #enqueue(bytes: Uint8Array): void {
    for (let at = 0; at < bytes.length; at += pieceBytes) this.#open?.enqueue(bytes.subarray(at, at + pieceBytes))
  }

  /** Goes on once the host has taken nearly all that is queued. */
  #whenTaken(then: () => Effect.Effect<void>): Effect.Effect<void> {
    return Effect.suspend(() => {
      if (this.#open === undefined || (this.#open.desiredSize ?? 0) > 0) return then()
      this.#taken.closeUnsafe()
      return Effect.andThen(this.#taken.await, this.#whenTaken(then))
    })
  }

  /** A response that nobody has begun to read has been dropped, and nothing would ever tell us so. */
  readonly finish = (): Effect.Effect<void> => {
    if ((this.#open?.desiredSize ?? 1) > 0) return Effect.void
    const dropped = Effect.flatMap(Effect.sleep(unreadMs), () => (this.#body?.locked ? Effect.never : Effect.void))
    return Effect.raceFirst(
      this.#whenTaken(() => Effect.void),
      dropped
    )
  }

  readonly reply: Responder["reply"] = (status, headers, text) => {
    if (text.length <= pieceBytes)
      return this.#respond(new Response(text === "" ? null : text, initOf(status, headers)))
    this.#start(status, headers)
    this.#enqueue(encoder.encode(text))
  }

  readonly stream: Responder["stream"] = (status, headers) => {
    this.#start(status, headers)
    return (chunk) =>
      this.#whenTaken(() => {
        this.#enqueue(encoder.encode(chunk))
        return this.finish()
      })
  }

  end(): void {
    this.#open?.close()
    this.#open = undefined
    // A legacy call outlives its response, and may be waiting to write.
    this.#taken.openUnsafe()
  }
}

const unreadable = (): Response => new Response("The request's body could not be read.", { status: 400 })

/** Gives the handler. Each request runs in one fiber, which is interrupted if the client goes away. */
export const make = (endpoint: HttpEndpoint): Effect.Effect<(request: Request) => Promise<Response>> =>
  Effect.map(Effect.context(), (context) => {
    const run = Effect.runForkWith(context)

    const handle = (request: Request, respond: (response: Response) => void): void => {
      if (request.signal.aborted) return respond(unreadable())
      const url = new URL(request.url)
      const headers: Record<string, string> = { host: url.host, ...Object.fromEntries(request.headers) }
      let reader: ReadableStreamDefaultReader<Uint8Array> | undefined
      const next = Effect.catch(
        Effect.tryPromise(async () => (await (reader ??= request.body?.getReader())?.read())?.value),
        () => Effect.andThen(Effect.succeed(respond(unreadable())), Effect.interrupt)
      )
      const interrupt = (): void => fiber.interruptUnsafe()
      const responder = new FetchResponder(respond, interrupt)
      const unread = { method: request.method, url: url.pathname + url.search, headers, next }
      const fiber = run(HttpAdapter.handle(endpoint, unread, responder))
      request.signal.addEventListener("abort", interrupt)
      fiber.addObserver((exit) => {
        request.signal.removeEventListener("abort", interrupt)
        responder.end()
        if (Exit.isFailure(exit) && Exit.hasDies(exit)) run(Log.error("An HTTP request failed.", exit.cause))
        if (!responder.hasResponded) respond(new Response(null, { status: 500 }))
        // Cancelling what is left of the body would make some hosts drop the connection, and the refusal with it.
        reader?.releaseLock()
      })
    }

    return (request) => new Promise((resolve) => handle(request, resolve))
  })
