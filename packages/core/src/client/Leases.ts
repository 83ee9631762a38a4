/** What lasts only as long as one agreement does: its channel, and a legacy session's GET stream. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type * as Agreement from "../machines/client/Agreement.ts"
import type { Fork } from "../runtime/Background.ts"
import type { Channel, Terms } from "./Channel.ts"
import type { ExchangeChannel } from "./ExchangeChannel.ts"

export interface Lease {
  readonly channel: Channel
  readonly ended: Deferred.Deferred<void>
  /** Opens a legacy HTTP session's GET stream, the first time, and waits briefly for it. Otherwise does nothing. */
  readonly standBy: Effect.Effect<void>
}

export interface Leases {
  /** Starts an agreement's lease, and returns the work that must come before its first call. */
  readonly open: (agreed: Agreement.Agreed, channel: Channel) => Effect.Effect<void>
  readonly end: (agreed: number) => void
  readonly of: (agreed: Agreement.Agreed) => Lease
}

export interface Options {
  readonly initial: Agreement.State
  readonly exchanges: ExchangeChannel | undefined
  readonly fork: Fork
  readonly prepare: (agreed: Agreement.Agreed, lease: Lease) => Effect.Effect<void>
  readonly onLost: (agreed: number) => void
}

export const make = ({ initial, exchanges, fork, prepare, onLost }: Options): Leases => {
  const leases = new WeakMap<Terms, Lease>()
  const endings = new Map<number, Lease["ended"]>()

  const standBy = ({ id, terms, stream }: Agreement.Agreed, ended: Lease["ended"]): Effect.Effect<void> => {
    if (exchanges === undefined || stream !== null || terms.revision.era === "modern") return Effect.void
    const opening = Effect.suspend(() => {
      const head = Deferred.makeUnsafe<void>()
      const listening = exchanges.standBy(terms, () => Deferred.doneUnsafe(head, Effect.void))
      fork(
        Effect.raceFirst(
          Effect.map(listening, (lost) => lost && onLost(id)),
          Deferred.await(ended)
        )
      )
      // Some servers hold back the head of the stream until its first event.
      return Effect.timeoutOption(Deferred.await(head), initial.config.probeTimeoutMs / 3)
    })
    let opened: Fiber.Fiber<unknown> | undefined
    return Effect.suspend(() => Effect.asVoid(Fiber.await((opened ??= fork(opening)))))
  }

  return {
    open: (agreed, channel) => {
      const ended = Deferred.makeUnsafe<void>()
      const lease = { channel, ended, standBy: standBy(agreed, ended) }
      leases.set(agreed.terms, lease)
      endings.set(agreed.id, ended)
      return prepare(agreed, lease)
    },
    end: (agreed) => {
      const ended = endings.get(agreed)
      endings.delete(agreed)
      if (ended !== undefined) Deferred.doneUnsafe(ended, Effect.void)
    },
    of: ({ terms }) => leases.get(terms) as Lease
  }
}
