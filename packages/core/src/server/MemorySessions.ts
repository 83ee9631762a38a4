/** The default `SessionStore`: sessions in this server's own memory. */
import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type { Limits } from "../protocol/Limits.ts"
import type { SessionRecord } from "../protocol/SessionRecord.ts"
import * as Weight from "../protocol/Weight.ts"
import type { Fork } from "../runtime/Background.ts"
import type { SessionStore } from "../services/SessionStore.ts"
import { type Account, Claim, overhead } from "./Budget.ts"

export interface MemorySessions extends SessionStore {
  /** The session is counted as its client's for as long as it lasts. */
  readonly create: (id: string, record: SessionRecord, limits: Limits, account?: Account) => Effect.Effect<boolean>
  readonly clear: () => void
}

/** Expired sessions are refused at once. Their memory is given back in sweeps, at most this often. */
const sweepGapMs = 1000

const weightOf = (record: SessionRecord): number => overhead.session + Weight.ofKept(record)

export const make = (clock: Clock.Clock, fork: Fork, onExpired?: (id: string) => void): MemorySessions => {
  const sessions = new Map<string, { record: SessionRecord; expires: number; readonly claim: Claim | undefined }>()
  /** No session expires before this. */
  let soonest = Infinity
  let sweeping = false

  const forget = (id: string): boolean => {
    sessions.get(id)?.claim?.release()
    return sessions.delete(id)
  }

  const sweep = (now: number): void => {
    if (now < soonest) return
    soonest = Infinity
    for (const [id, { expires }] of sessions) {
      if (expires > now) soonest = Math.min(soonest, expires)
      else if (forget(id)) onExpired?.(id)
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
    create: (id, record, limits, account) =>
      Effect.sync(() => {
        const now = clock.currentTimeMillisUnsafe()
        if (sessions.size >= limits.sessions) sweep(now)
        if (sessions.size >= limits.sessions) return false
        const expires = now + limits.sessionIdleMs
        sessions.set(id, { record, expires, claim: account && new Claim(account, weightOf(record)) })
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
        if (session === undefined) return
        session.record = change(session.record)
        session.claim?.set(weightOf(session.record))
      }),
    remove: (id) => Effect.sync(() => void forget(id)),
    clear: () => sessions.forEach((_, id) => forget(id))
  }
}
