/** The default `SessionStore`: sessions in this server's own memory. */
import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type { SessionRecord } from "../protocol/SessionRecord.ts"
import type { Fork } from "../runtime/Background.ts"
import type { SessionStore } from "../services/SessionStore.ts"

/** Expired sessions are refused at once. Their memory is given back in sweeps, at most this often. */
const sweepGapMs = 1000

export const make = (clock: Clock.Clock, fork: Fork, onExpired?: (id: string) => void): SessionStore => {
  const sessions = new Map<string, { record: SessionRecord; expires: number }>()
  /** No session expires before this. */
  let soonest = Infinity
  let sweeping = false

  const sweep = (now: number): void => {
    if (now < soonest) return
    soonest = Infinity
    for (const [id, { expires }] of sessions) {
      if (expires > now) soonest = Math.min(soonest, expires)
      else if (sessions.delete(id)) onExpired?.(id)
    }
  }

  const sweeper = Effect.gen(function* () {
    sweeping = true
    while (sessions.size > 0) {
      yield* Effect.sleep(Math.max(sweepGapMs, soonest - clock.currentTimeMillisUnsafe()))
      sweep(clock.currentTimeMillisUnsafe())
    }
    sweeping = false
  })

  return {
    create: (id, record, limits) =>
      Effect.sync(() => {
        const now = clock.currentTimeMillisUnsafe()
        if (sessions.size >= limits.sessions) sweep(now)
        if (sessions.size >= limits.sessions) return false
        const expires = now + limits.sessionIdleMs
        sessions.set(id, { record, expires })
        soonest = Math.min(soonest, expires)
        if (!sweeping) fork(sweeper)
        return true
      }),
    touch: (id, limits) =>
      Effect.sync(() => {
        const now = clock.currentTimeMillisUnsafe()
        const session = sessions.get(id)
        if (session === undefined || session.expires <= now) return undefined
        session.expires = now + limits.sessionIdleMs
        return session.record
      }),
    update: (id, change) =>
      Effect.sync(() => {
        const session = sessions.get(id)
        if (session !== undefined) session.record = change(session.record)
      }),
    remove: (id) => Effect.sync(() => void sessions.delete(id))
  }
}
