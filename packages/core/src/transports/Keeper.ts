/** Keeps the current grant of a source of credentials, and has those who want another take turns. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import type { Headers } from "../protocol/Headers.ts"
import * as StoppableClock from "../runtime/StoppableClock.ts"
import type { Credentials, Failed, Grant, Refusal, Source } from "../services/Credentials.ts"

/** Gives headers at the start, and again after each 401. */
export type HeadersFunction = (signal: AbortSignal) => Headers | PromiseLike<Headers>

/** Every other timer stands still meanwhile, and the function may be waiting for a person. */
const functionMinutes = 5

/** The source that asks a function at the start and after each 401. */
export const fromFunction =
  (give: HeadersFunction): Source =>
  (stale, refusal) =>
    stale !== undefined && refusal?.stepUp
      ? Effect.succeed(stale)
      : Effect.tryPromise({
          try: async (signal) => ({ headers: { ...(await give(signal)) } }),
          catch: (cause) => ({ message: cause instanceof Error ? cause.message : String(cause) })
        }).pipe(
          Effect.timeoutOrElse({
            duration: functionMinutes * 60_000,
            orElse: () => Effect.fail({ message: `No headers came within ${functionMinutes} minutes.` })
          })
        )

export const make = (source: Source): Credentials => {
  const clock = StoppableClock.make()
  const turn = Semaphore.makeUnsafe(1)
  let held: Grant | undefined
  let due = Infinity
  let failed: { readonly need: string; readonly error: Failed } | undefined

  const hold = (grant: Grant): Effect.Effect<Grant> =>
    Effect.map(Clock.currentTimeMillis, (now) => {
      // One that has come too late to use would otherwise be replaced before every request.
      due = grant.expires !== undefined && grant.expires > now ? grant.expires : Infinity
      return (held = grant)
    })

  const replace = (stale: Grant | undefined, refusal?: Refusal): Effect.Effect<Grant, Failed> =>
    Effect.suspend(() => {
      const need = JSON.stringify([refusal?.attended, refusal?.stepUp && refusal.challenge])
      const earlier = failed
      const attempt = Effect.suspend(() => {
        if (held !== undefined && held !== stale) return Effect.succeed(held)
        // Those who waited behind a failure share it, or ten requests would open ten logins one after another.
        if (failed !== earlier && failed?.need === need) return Effect.fail(failed.error)
        return clock.stoppedDuring(source(stale, refusal)).pipe(
          Effect.tapError((error) => Effect.sync(() => (failed = { need, error }))),
          Effect.flatMap(hold)
        )
      })
      return turn.withPermit(attempt)
    })

  /** An expired grant that cannot be replaced is sent all the same, since the server's refusal says what it wants. */
  const current = Clock.clockWith((time) => {
    const grant = held
    if (grant === undefined) return replace(undefined)
    if (due === Infinity || time.currentTimeMillisUnsafe() < due) return Effect.succeed(grant)
    return Effect.catch(replace(grant), () => hold(held ?? grant))
  })

  return { current, renew: replace, untimed: clock.provide }
}
