/** A batch: its items run side by side, and its response is one message, with one message's size. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import { type Limits, overLimit } from "../protocol/Limits.ts"
import { Claim, overhead } from "./Budget.ts"
import { accepted, type Outgoing, silence } from "./Outgoing.ts"
import * as Pacing from "./Pacing.ts"

/** What came of one item. Its id is null unless it was a request. */
interface Part extends Outgoing {
  readonly id: JsonRpc.Id | null
}

const encoder = new TextEncoder()

/** Joins the responses. The largest give way to errors until the whole fits, so that every request is answered. */
const encode = (responses: ReadonlyArray<Part>, limits: Limits): string => {
  const sizeOf = (text: string): number => encoder.encode(text).length + 1
  const parts = responses.map(({ id, text }) => ({ id, text, size: sizeOf(text) }))
  const error = {
    code: JsonRpc.Code.InternalError,
    message: overLimit("The request ran, but the batch's reply", "messageBytes", limits)
  }
  let excess = parts.reduce((sum, { size }) => sum + size, 1) - limits.messageBytes
  for (const part of parts.toSorted((a, b) => a.size - b.size).toReversed()) {
    if (excess <= 0) break
    part.text = JsonRpc.verbatim.stringify(JsonRpc.error(part.id, error))
    excess -= part.size - sizeOf(part.text)
  }
  return `[${parts.map(({ text }) => text).join(",")}]`
}

/** The responses that are owed. With none, the batch ends as its items did: cancelled, in an outage, or accepted. */
const join = (parts: ReadonlyArray<Part>, limits: Limits): Outgoing => {
  const owed = parts.filter((part) => part.owed)
  // A gateway's failure is one of the whole exchange, unless some item had another fate.
  const status = owed.every((part) => part.status === 502) ? 502 : 200
  if (owed.length > 0) return { status, text: encode(owed, limits), owed: true }
  return parts.some(({ id }) => id !== null) ? silence : (parts.find((part) => part.status === 503) ?? accepted)
}

/** Answers each item with `handle`, which reports an outage for that item alone, because the others may have run. */
export const serve = Effect.fnUntraced(function* (
  items: ReadonlyArray<JsonRpc.Single>,
  whole: Claim,
  limits: Limits,
  handle: (item: JsonRpc.Single, claim: Claim) => Effect.Effect<Outgoing>
) {
  const claims: Array<Claim> = []
  yield* Effect.addFinalizer(() => Effect.sync(() => claims.forEach((claim) => claim.release())))
  const start = (item: JsonRpc.Single, at: number): Effect.Effect<Fiber.Fiber<Outgoing>> => {
    const claim = new Claim(whole.account, overhead.streamRequest, whole)
    claims.push(claim)
    const handling = handle(item, claim)
    const turn = Pacing.after(at) ?? Effect.void
    return Effect.andThen(turn, Effect.forkChild(handling, { startImmediately: true }))
  }
  const running = yield* Effect.uninterruptible(Effect.forEach(items, start))
  const parts: Array<Part> = []
  for (const [at, exit] of (yield* Fiber.awaitAll(running)).entries()) {
    const item = items[at]
    // On a stream, a cancellation interrupts the item's own fiber.
    const outgoing = Exit.hasInterrupts(exit) ? silence : yield* exit
    parts.push({ ...outgoing, id: item?._tag === "Request" ? item.message.id : null })
  }
  return join(parts, limits)
}, Effect.scoped)
