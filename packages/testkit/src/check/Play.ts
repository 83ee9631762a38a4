/** Plays one situation to a client in another process, on real time. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import type * as Scope from "effect/Scope"
import type * as Semaphore from "effect/Semaphore"
import type { Host } from "../Host.ts"
import * as ServerPeer from "../peers/ServerPeer.ts"
import type { Transcript } from "../transcript/Format.ts"
import * as Log from "../transcript/Log.ts"
import { stepsOf } from "../transcript/Step.ts"
import { tap } from "../transcript/Tap.ts"
import type { Situation } from "./Situations.ts"

export type Transport = "stdio" | "http"

/** A client that has been started. Closing its scope ends it. */
export interface Running {
  /** Waits for its exit code, or the name of the signal that ended it. */
  readonly exit: Effect.Effect<number | string>
  /** The end of what it has written to stderr. */
  readonly stderr: () => string
}

export interface Stage<E> {
  /** Puts a server on a real pipe or port, and starts the client against it. */
  readonly launch: (transport: Transport, host: Host) => Effect.Effect<Running, E, Scope.Scope>
  /** Held from a client's start until it connects. Starting is what loads a machine, and load fires clients' timers. */
  readonly starting: Semaphore.Semaphore
  readonly timeoutMs: number
}

export interface Play {
  readonly situation: Situation
  readonly transport: Transport
  readonly transcript: Transcript
  /** How often the server ran the call. */
  readonly runs: number
  /** Undefined if the client had to be stopped. */
  readonly exit: number | string | undefined
  /** It was stopped for the number of its messages. */
  readonly flooded: boolean
  readonly stderr: string
  readonly endedAt: number
}

/** The argument of the one call. */
export const text = "marco"

/** Ten times what the longest negotiation takes. A client that loops would otherwise fill the memory. */
const mostEntries = 400

export const play = <E>(stage: Stage<E>, situation: Situation, transport: Transport): Effect.Effect<Play, E> =>
  Effect.scoped(
    Effect.gen(function* () {
      const [connected, flood] = [Latch.makeUnsafe(), Latch.makeUnsafe()]
      const log = Log.make(yield* Clock.Clock, ({ length }) => (length < mostEntries ? connected : flood).openUnsafe())
      let runs = 0
      const server = ServerPeer.make(situation.server, (given) => void (runs += Number(given === text)))

      const start = Effect.gen(function* () {
        const client = yield* stage.launch(transport, tap(server, log))
        const stopped = Effect.as(Effect.timeoutOption(flood.await, stage.timeoutMs), undefined)
        const ending = yield* Effect.forkScoped(Effect.race(client.exit, stopped))
        yield* Effect.race(connected.await, Fiber.await(ending))
        return { client, ending }
      })
      const { client, ending } = yield* stage.starting.withPermit(start)
      const exit = yield* Fiber.join(ending)

      // Times count from the client's first sign of life, since it may have waited long for its turn.
      const began = log.entries[0]?.at ?? 0
      const entries = log.entries.slice(0, mostEntries).map((entry) => ({ ...entry, at: entry.at - began }))
      const traits: Transcript["transport"] =
        transport === "stdio"
          ? { kind: "stream", name: transport, restartable: true }
          : { kind: "exchange", name: transport, credentials: false }
      return {
        situation,
        transport,
        transcript: { version: 1, transport: traits, entries },
        runs,
        exit,
        flooded: entries.length === mostEntries,
        stderr: client.stderr(),
        endedAt: log.now() - began
      }
    })
  )

/** Whether the client sent a message at all. */
export const hasConnected = ({ transcript }: Play): boolean =>
  stepsOf(transcript).some(({ from, message }) => from === "client" && message !== undefined)

/** Whether the call's result was sent, and the client did not then report a failure. It may have been slow to exit. */
export const isAnswered = ({ transcript, exit = 0 }: Play): boolean =>
  exit === 0 &&
  stepsOf(transcript).some(
    ({ message, answers }) => message?.result !== undefined && answers?.message?.params?.arguments?.text === text
  )

/** How the client ended, to follow "The client". */
export const endOf = ({ exit, flooded }: Play): string => {
  if (exit === undefined) return flooded ? "was stopped, as it sent without end" : "was still running at the timeout"
  return typeof exit === "number" ? `exited with code ${exit}` : `was ended by ${exit}`
}
