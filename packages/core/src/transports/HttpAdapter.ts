/** What every adapter between an HTTP server and an endpoint needs: a body that is read no sooner than it must be. */
import * as Effect from "effect/Effect"
import { edgeLength } from "../protocol/Edges.ts"
import type { Frame, Reason } from "../protocol/JsonRpc.ts"
import type { HttpEndpoint, IncomingRequest, Responder } from "../services/HttpEndpoint.ts"
import { type Hold, type LateRequest, readsLate, unaskedBytes } from "../services/Intake.ts"
import { decodeStrictly, FrameBuffer, oversized } from "./FrameBuffer.ts"

/** An HTTP request whose body may still be on its way. */
export interface UnreadRequest extends Omit<IncomingRequest, "body"> {
  /** Waits for the next piece of the body, and gives undefined at its end. What is not asked for is yours to discard. */
  readonly next: Effect.Effect<Uint8Array | undefined>
}

const unbounded: Hold = () => Effect.undefined

/** Room is set aside for all that is declared, so that no two bodies wait for each other's, but only for this long. */
const aheadMs = 2000

/** A body on its way in. It is a class so that a request costs one small object. */
class BodyReader {
  readonly #next: UnreadRequest["next"]
  readonly #hold: Hold
  readonly #bound: number
  readonly #held = new FrameBuffer()
  #expected: number
  #granted = unaskedBytes

  constructor({ headers, next }: UnreadRequest, maxBytes: number, hold: Hold) {
    const declared = Number(headers["content-length"]) || 0
    this.#next = next
    this.#hold = hold
    this.#bound = declared > maxBytes ? Math.min(edgeLength, maxBytes) : maxBytes
    this.#expected = declared > maxBytes ? 0 : declared
  }

  read(): Effect.Effect<Frame> {
    return Effect.flatMap(this.#next, (piece) => this.#add(piece))
  }

  #giveBack(): Effect.Effect<never> {
    this.#expected = 0
    this.#granted = this.#held.length
    return Effect.andThen(this.#hold(this.#granted), Effect.never)
  }

  #drop(piece: Uint8Array, reason?: Reason): Effect.Effect<Frame> {
    this.#held.append(piece)
    return Effect.succeed(oversized(this.#held.take(), reason))
  }

  #ask(piece: Uint8Array, length: number): Effect.Effect<Frame> {
    this.#granted = Math.max(length, this.#expected)
    return Effect.flatMap(this.#hold(this.#granted), (reason) => {
      if (reason !== undefined) return this.#drop(piece, reason)
      if (this.#granted === length) return this.#add(piece)
      return Effect.raceFirst(
        this.#add(piece),
        Effect.flatMap(Effect.sleep(aheadMs), () => this.#giveBack())
      )
    })
  }

  #add(piece: Uint8Array | undefined): Effect.Effect<Frame> {
    const [held, expected] = [this.#held, this.#expected]
    if (piece === undefined) return Effect.succeed(decodeStrictly(held.take()))
    const length = held.length + piece.length
    if (length > this.#bound) return this.#drop(piece)
    if (Math.max(length, expected) > this.#granted) return this.#ask(piece, length)
    // Most bodies come in one piece, which need not be copied.
    if (held.length === 0 && length === expected) {
      return Effect.flatMap(this.#next, (after) => {
        if (after === undefined) return Effect.succeed(decodeStrictly(piece))
        held.append(piece)
        return this.#add(after)
      })
    }
    // A buffer for the whole saves copying, once the sender has shown that it means to fill it.
    held.append(piece, length * 16 >= expected ? expected : 0)
    return this.read()
  }
}

/**
 * Has an endpoint answer a request. A server's own checks the path, the host, the origin and the credentials first, and
 * reads the body within its `memoryBytes`. Any other `handle` gets the body already read.
 */
export const handle = (endpoint: HttpEndpoint, request: UnreadRequest, responder: Responder): Effect.Effect<void> => {
  const { method, url, headers, address } = request
  const read = (hold: Hold): Effect.Effect<Frame> => new BodyReader(request, endpoint.limits.messageBytes, hold).read()
  if (readsLate.has(endpoint.handle)) {
    const late: LateRequest = { method, url, headers, address, body: "", read }
    return endpoint.handle(late, responder)
  }
  return Effect.flatMap(
    Effect.suspend(() => read(unbounded)),
    (body) => endpoint.handle({ method, url, headers, address, body }, responder)
  )
}
