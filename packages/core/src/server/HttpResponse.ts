/** The response to one HTTP request. It is plain JSON unless something has to be sent ahead of the reply. */
import * as Effect from "effect/Effect"
import * as Events from "../protocol/Events.ts"
import type { Responder } from "../services/HttpEndpoint.ts"
import type { Outgoing } from "./Outgoing.ts"

type HeaderSet = Readonly<Record<string, string>>

const none: HeaderSet = {}
const json: HeaderSet = { "content-type": "application/json" }
const events: HeaderSet = {
  "content-type": Events.contentType,
  "cache-control": "no-cache, no-transform",
  "x-accel-buffering": "no"
}

/** Well inside the 60 seconds after which common proxies drop a quiet connection. */
export const heartbeatMs = 15_000

export class HttpResponse {
  readonly #responder: Responder
  #extra: HeaderSet | undefined
  #write: ((chunk: string) => Effect.Effect<void>) | undefined
  #over = false

  constructor(responder: Responder, extra: HeaderSet | undefined) {
    this.#responder = responder
    this.#extra = extra
  }

  add(headers: HeaderSet): void {
    this.#extra = { ...this.#extra, ...headers }
  }

  #with(headers: HeaderSet): HeaderSet {
    return this.#extra === undefined ? headers : { ...headers, ...this.#extra }
  }

  /** Writes to the event stream, which the first write opens. */
  write(chunk: string): Effect.Effect<void> {
    return Effect.suspend(() =>
      this.#over ? Effect.void : (this.#write ??= this.#responder.stream(200, this.#with(events)))(chunk)
    )
  }

  /** Writes a comment, which keeps a quiet stream open. */
  beat(): Effect.Effect<void> {
    return this.write(":\n\n")
  }

  readonly send = (text: string): Effect.Effect<void> => this.write(Events.encode(text))

  /** Ends with a reply. A cancelled request has none, and an empty event stream is the only way to say so. */
  end({ status, text }: Outgoing): Effect.Effect<void> {
    if (this.#write !== undefined) return text === "" ? Effect.void : this.send(text)
    if (status === 200 && text === "") return this.beat()
    if (status === 429 || status === 503) this.add({ "retry-after": "1" })
    this.#responder.reply(status, this.#with(text === "" ? none : json), text)
    return Effect.void
  }

  /** The client has gone, though its request may run on. */
  abandon(): void {
    this.#over = true
  }
}
