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

const readBody = ({ headers, next }: UnreadRequest, maxBytes: number, hold: Hold): Effect.Effect<Frame> => {
  const declared = Number(headers["content-length"]) || 0
  const bound = declared > maxBytes ? Math.min(edgeLength, maxBytes) : maxBytes
  const held = new FrameBuffer()
  let expected = declared > maxBytes ? 0 : declared
  let granted = unaskedBytes

  const giveBack = (): Effect.Effect<never> => {
    expected = 0
    granted = held.length
    return Effect.andThen(hold(granted), Effect.never)
  }

  const drop = (piece: Uint8Array, reason?: Reason): Effect.Effect<Frame> => {
    held.append(piece)
    return Effect.succeed(oversized(held.take(), reason))
  }

  const add = (piece: Uint8Array | undefined): Effect.Effect<Frame> => {
    if (piece === undefined) return Effect.succeed(decodeStrictly(held.take()))
    const length = held.length + piece.length
    if (length > bound) return drop(piece)
    if (Math.max(length, expected) > granted) {
      granted = Math.max(length, expected)
      return Effect.flatMap(hold(granted), (reason) => {
        if (reason !== undefined) return drop(piece, reason)
        if (granted === length) return add(piece)
        return Effect.raceFirst(add(piece), Effect.flatMap(Effect.sleep(aheadMs), giveBack))
      })
    }
    if (held.length === 0 && length === expected) {
      return Effect.flatMap(next, (after) => {
        if (after === undefined) return Effect.succeed(decodeStrictly(piece))
        held.append(piece)
        return add(after)
      })
    }
    // A buffer for the whole saves copying, once the sender has shown that it means to fill it.
    held.append(piece, length * 16 >= expected ? expected : 0)
    return Effect.flatMap(next, add)
  }
  return Effect.flatMap(next, add)
}

/**
 * Has an endpoint answer a request. A server's own checks the path, the host, the origin and the credentials first, and
 * reads the body within its `memoryBytes`. Any other `handle` gets the body already read.
 */
export const handle = (endpoint: HttpEndpoint, request: UnreadRequest, responder: Responder): Effect.Effect<void> =>
  Effect.suspend(() => {
    const { method, url, headers, address } = request
    const read = (hold: Hold): Effect.Effect<Frame> => readBody(request, endpoint.limits.messageBytes, hold)
    if (readsLate.has(endpoint.handle)) {
      const late: LateRequest = { method, url, headers, address, body: "", read }
      return endpoint.handle(late, responder)
    }
    return Effect.flatMap(read(unbounded), (body) =>
      endpoint.handle({ method, url, headers, address, body }, responder)
    )
  })
