/** The pause before a server that keeps crashing is started again. All of a bridge's connections share it. */
import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type { Relay } from "../client/Assembly.ts"
import type { Observer } from "../protocol/Activity.ts"
import { type Transport, TransportError } from "../services/Transport.ts"
import { firstLine } from "./Failures.ts"

/** The transport for one connection, and where that connection reports its losses. */
export interface Guarded extends Pick<Relay, "onLoss"> {
  readonly transport: Transport
}

/** The longest pause, and how long a server must stay up for its crashes to be forgotten. */
const longestMs = 30_000

/** One crash may be an accident, so it costs no pause. */
const pauseMs = (crashes: number): number => (crashes < 2 ? 0 : Math.min(1000 * 2 ** (crashes - 2), longestMs))

export const make = (transport: Transport, clock: Clock.Clock, observer?: Observer): (() => Guarded) => {
  if (transport.kind !== "stream") return () => ({ transport })
  let crashes = 0
  let last = { until: -Infinity, reason: "" }
  /** The processes that were lost and have had none started in their place, and how the last of them was. */
  const lost = { count: 0, reason: "" }
  return () => {
    /** The last crash before this connection's process started. Processes that die together count once. */
    let startedAfter: typeof last | undefined
    let stderr: string | undefined
    const open: typeof transport.open = (limits) =>
      Effect.suspend(() => {
        const left = last.until - clock.currentTimeMillisUnsafe()
        startedAfter = left > 0 ? undefined : last
        if (left > 0) {
          const message = `it keeps failing, and will not be started again for ${Math.ceil(left / 1000)} s. Last time: ${last.reason}`
          return Effect.fail(new TransportError({ kind: "unreachable", message, stderr }))
        }
        if (lost.count > 0) {
          lost.count--
          observer?.({ event: "restart", reason: lost.reason })
        }
        return transport.open(limits)
      })
    return {
      transport: { ...transport, open },
      onLoss: (loss) => {
        if (startedAfter === undefined) return
        lost.count++
        lost.reason = firstLine(loss.message)
        if (startedAfter !== last) return
        const now = clock.currentTimeMillisUnsafe()
        crashes = now - last.until > longestMs ? 1 : crashes + 1
        last = { until: now + pauseMs(crashes), reason: lost.reason }
        stderr = loss.stderr
      }
    }
  }
}
