/** Takes messages in within the memory budget: first their bytes, and then what parsing makes of them. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type * as JsonRpc from "../protocol/JsonRpc.ts"
import { exceeds, type Limits } from "../protocol/Limits.ts"
import * as Weight from "../protocol/Weight.ts"
import { type Hold, type Intake, unaskedBytes } from "../services/Intake.ts"
import { type Account, Claim, patienceMs } from "./Budget.ts"
import type { State } from "./State.ts"

/**
 * The room to ask for while a message of this length is read. Ordinary JSON takes up to four times its length once it
 * is parsed, and a message that was let in should not then be refused.
 */
const roomFor = ({ account }: Claim, bytes: number): number =>
  Math.max(2 * bytes, Math.min(4 * bytes, (account.budget.limit * 3) / 8))

/** What an HTTP server has read of a body by the time that its reader waits. */
const readAhead = 160 * 1024

/** For the body of one HTTP request, whose claim has its `overhead` already. */
export const holdOf =
  (claim: Claim, overhead: number): Hold =>
  (bytes) =>
    claim.grow(overhead + roomFor(claim, bytes), patienceMs, overhead + Math.min(bytes, readAhead))

const claimIn = (account: Account) =>
  Effect.acquireRelease(
    Effect.sync(() => new Claim(account)),
    (claim) => Effect.sync(() => claim.release())
  )

/** For a client's stream. What follows a refused message has waited with it, and is not kept waiting again. */
export const fromClient = (account: Account): Intake => ({
  isStrict: true,
  open: Effect.map(Effect.all([claimIn(account), Clock.Clock]), ([claim, clock]) => {
    let refusedAt = -Infinity
    return (bytes) => {
      const ms = clock.currentTimeMillisUnsafe() - refusedAt < patienceMs ? 0 : patienceMs
      return Effect.map(claim.grow(roomFor(claim, bytes), ms), (refusal) => {
        if (refusal !== undefined) refusedAt = clock.currentTimeMillisUnsafe()
        return refusal
      })
    }
  })
})

/** For the server behind a bridge. It is never kept waiting, since its next message may be another client's. */
export const fromServer = (account: Account): Intake => ({
  isStrict: false,
  open: Effect.map(claimIn(account), (claim) => (bytes) => Effect.sync(() => claim.resize(bytes, "reply")))
})

/** Refuses a text that there is no room to parse, by the id that its ends show. */
const dropped = (
  text: string,
  reason: JsonRpc.Reason,
  { messageBytes }: Pick<Limits, "messageBytes">
): JsonRpc.Frame => ({
  _tag: "Oversized",
  head: text,
  tail: text,
  reason: exceeds(text, messageBytes) ? undefined : reason
})

/** Parses a client's frame, if there is room for `claim` to hold what comes of it. */
export const read = (
  { codec, limits }: State,
  frame: JsonRpc.Frame,
  claim: Claim,
  overhead: number
): JsonRpc.Parsed => {
  if (typeof frame !== "string") return codec.parse(frame, limits)
  const refusal = claim.resize(overhead + Weight.ofMessage(frame, codec.isVerbatim, limits.nesting), "reading")
  return codec.parse(refusal === undefined ? frame : dropped(frame, refusal, limits), limits)
}

/** For the server behind a bridge. Only a value needs room: it is passed on at once, and its text replaces its request. */
export const codecFor = (codec: JsonRpc.Codec, account: Account): JsonRpc.Codec => ({
  ...codec,
  parse: (frame, limits) => {
    if (typeof frame !== "string") return codec.parse(frame, limits)
    const weight = Weight.ofMessage(frame, codec.isVerbatim, limits.nesting) - Weight.ofUnsent(frame)
    const refusal = weight > unaskedBytes ? account.refusal(weight, "reply") : undefined
    return codec.parse(refusal === undefined ? frame : dropped(frame, refusal, limits), limits)
  }
})
