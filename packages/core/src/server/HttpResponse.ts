/** The response to one HTTP request. It is plain JSON unless something has to be sent ahead of the reply. */
import * as Effect from "effect/Effect"
import * as Events from "../protocol/Events.ts"
import * as Weight from "../protocol/Weight.ts"
import type { Responder } from "../services/HttpEndpoint.ts"
import { type Account, Claim, overhead } from "./Budget.ts"
import { Outbox } from "./Outbox.ts"
import { type Outgoing, textFor } from "./Outgoing.ts"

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
  /** What the exchange holds, apart from the events on their way. */
  claim: Claim
  /** The client's version, as far as it is known. */
  version: string | undefined
  takesJson = true
  readonly #responder: Responder
  #extra: HeaderSet | undefined
  #stream: { readonly outbox: Outbox; readonly write: (chunk: string) => Effect.Effect<void> } | undefined
  #over = false

  constructor(responder: Responder, extra: HeaderSet | undefined, account: Account, version: string | undefined) {
    this.#responder = responder
    this.#extra = extra
    this.claim = new Claim(account)
    this.version = version
  }

  /** The caller has been named, and what is held is now theirs. */
  moveTo(account: Account): void {
    this.claim.release()
    this.claim = new Claim(account)
  }

  add(headers: HeaderSet): void {
    this.#extra = { ...this.#extra, ...headers }
  }

  remove(header: string): void {
    const { [header]: _, ...others } = this.#extra ?? none
    this.#extra = others
  }

  #with(headers: HeaderSet): HeaderSet {
    return this.#extra === undefined ? headers : { ...headers, ...this.#extra }
  }

  /** Writes to the event stream, which the first write opens. A writer that keeps its own count is not counted. */
  write(chunk: string, isCounted = true): Effect.Effect<void> {
    return Effect.suspend(() => {
      if (this.#over) return Effect.void
      this.#stream ??= {
        outbox: new Outbox(this.claim.account),
        write: this.#responder.stream(200, this.#with(events))
      }
      return isCounted ? this.#stream.outbox.send(chunk, this.#stream.write) : this.#stream.write(chunk)
    })
  }

  /** Writes a comment, which keeps a quiet stream open. */
  beat(): Effect.Effect<void> {
    return this.write(":\n\n")
  }

  /** Writes one now and then, for as long as it runs. */
  keepOpen(): Effect.Effect<never> {
    return Effect.forever(Effect.delay(this.beat(), heartbeatMs))
  }

  readonly send = (text: string): Effect.Effect<void> => this.write(Events.encode(text))

  /** What is large stays counted until its client has read it. */
  #finish(bytes: number): Effect.Effect<void> {
    if (bytes <= overhead.httpRequest) return Effect.void
    return this.#responder.finish?.() ?? Effect.void
  }

  /** Ends with a reply. A cancelled request has none, and an empty event stream is the only way to say so. */
  end(last: Outgoing): Effect.Effect<void> {
    const { status } = last
    const text = textFor(last, this.version)
    if (this.#stream !== undefined || (status === 200 && (text === "" || !this.takesJson))) {
      this.claim.set(Math.min(this.claim.bytes, overhead.httpRequest))
      const written = text !== "" ? this.send(text) : this.#stream === undefined ? this.beat() : Effect.void
      return Effect.flatMap(written, () => this.#finish(this.#stream?.outbox.claim.bytes ?? 0))
    }
    if (status === 429 || status === 503) this.add({ "retry-after": "1" })
    this.#responder.reply(status, this.#with(text === "" ? none : json), text)
    const bytes = Weight.ofUnsent(text)
    if (bytes > overhead.httpRequest) this.claim.set(bytes)
    return this.#finish(bytes)
  }

  /** The response is over or its client has gone, though its request may run on. */
  abandon(): void {
    this.#over = true
    this.#stream?.outbox.claim.release()
    this.claim.release()
  }
}
