/** Plays one scenario, on virtual time where it can, and reports everything that happened. */
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { constant } from "effect/Function"
import * as Predicate from "effect/Predicate"
import * as References from "effect/References"
import { type Trace, Transport, VerdictStore } from "mcp-negotiate"
import * as Link from "./Link.ts"
import * as RealTime from "./RealTime.ts"
import * as Runaway from "./Runaway.ts"
import type { Scenario } from "./Scenario.ts"
import * as Subject from "./Subject.ts"
import type { Transcript } from "./transcript/Format.ts"
import { record } from "./transcript/Record.ts"
import { stepsOf, versionOf } from "./transcript/Step.ts"
import * as VirtualTime from "./VirtualTime.ts"

/** Who plays the scenario's parts. */
export interface Options {
  /** Default: `Subject.client()`, this library's. */
  readonly client?: Subject.ClientSubject | undefined
  /** Default: `Subject.simulatedServer()`. */
  readonly server?: Subject.ServerSubject | undefined
}

/** What became of one call. */
export interface Call {
  /** Its argument, which no other call has. */
  readonly text: string
  /** `crashed` is a defect, where `failed` is an error. `hung` never ended. */
  readonly outcome: "answered" | "failed" | "crashed" | "hung"
  /** Why it failed or crashed. */
  readonly error?: { readonly tag: string; readonly message: string } | undefined
  /** The version at which it was last sent, as the wire shows. */
  readonly version?: string | undefined
  /** How often the server executed it. */
  readonly runs: number
  /** When it was made, in milliseconds. */
  readonly startedAt: number
  /** When it ended, in milliseconds. */
  readonly endedAt: number
}

/** Everything that happened. Times are milliseconds on the simulation's clock. */
export interface Run {
  /** What was played. */
  readonly scenario: Scenario
  /** What the client was asked to do. */
  readonly settings: Subject.ClientSettings
  /** What became of each call. */
  readonly calls: ReadonlyArray<Call>
  /** How long the run took. */
  readonly elapsedMs: number
  /** Set if the run could never have ended. */
  readonly deadlock?: string | undefined
  /** The client's decisions behind the last call's verdict or error. */
  readonly trace: Trace
  /** All that the client sent and received. */
  readonly transcript: Transcript
  /** The faults that met a message. */
  readonly struck: ReadonlyArray<{ readonly fault: Link.Fault; readonly text: string }>
  /** On real time: how many of the simulation's seconds passed in one of the subject's. */
  readonly speed?: number | undefined
  /** The version that the scenario's `VerdictStore` held at the end, if the client used the store. */
  readonly stored?: string | undefined
}

/** What a run has seen so far. It outlives a run that is cut short. */
interface Journal {
  readonly calls: Array<Omit<Call, "runs">>
  readonly ran: Array<string>
  readonly struck: Array<Run["struck"][number]>
  trace: Trace
  transcript?: () => Transcript
  stored?: string | undefined
  runaway?: string
}

const holding = (stored: string, journal: Journal): VerdictStore.VerdictStore => {
  let version: string | undefined = stored
  return {
    get: () => Effect.sync(() => (journal.stored = version)),
    set: (_, next) => Effect.sync(() => void (journal.stored = version = next)),
    remove: () => Effect.sync(() => (journal.stored = version = undefined))
  }
}

const call = Effect.fnUntraced(function* (caller: Subject.Caller, journal: Journal) {
  const { calls } = journal
  const [index, startedAt] = [calls.length, yield* Clock.currentTimeMillis]
  const text = `call ${index + 1}`
  calls.push({ text, startedAt, endedAt: Infinity, outcome: "hung" })
  const exit = yield* Effect.exit(caller.call(text))
  const endedAt = yield* Clock.currentTimeMillis
  if (Exit.isSuccess(exit)) return void (calls[index] = { text, startedAt, endedAt, outcome: "answered" })
  const cause = Cause.squash(exit.cause)
  const error =
    cause instanceof Error ? { tag: cause.name, message: cause.message } : { tag: "Error", message: String(cause) }
  calls[index] = { text, startedAt, endedAt, outcome: Cause.hasFails(exit.cause) ? "failed" : "crashed", error }
  journal.trace = Predicate.hasProperty(cause, "trace") && Array.isArray(cause.trace) ? (cause.trace as Trace) : []
})

// Real time has no deadlock to detect, so a round is given up once it is well past every bound.
const stalled = () =>
  Effect.flatMap(
    Clock.currentTimeMillis,
    (atMs) => new VirtualTime.Deadlock({ atMs, message: "A call was still waiting long after its deadline." })
  )

interface Cast {
  readonly client: Subject.ClientSubject
  readonly server: Subject.ServerSubject
  readonly settings: Subject.ClientSettings
  readonly realTime: boolean
}

/** Far more than any negotiation needs. */
const messagesPerCall = 100

const play = Effect.fnUntraced(
  function* (scenario: Scenario, { client, server, settings, realTime }: Cast, journal: Journal) {
    const limit = (scenario.rounds ?? [1]).reduce((sum, count) => sum + count * messagesPerCall, 0)
    const host = Runaway.guard(
      yield* server.start(scenario.server, (text) => void journal.ran.push(text)),
      limit,
      () => (journal.runaway = `The client sent more than ${limit} messages.`)
    )
    const connect = scenario.link === "stream" ? Link.stream : Link.http
    const link = connect(host, { ...scenario, onFault: (fault, text) => void journal.struck.push({ fault, text }) })
    const { transport, transcript } = yield* record({ ...link, key: "simulated" })
    journal.transcript = transcript
    const started = Effect.provideService(client.start(settings), Transport, transport)
    const caller = yield* scenario.stored === undefined
      ? started
      : Effect.provideService(started, VerdictStore.VerdictStore, holding(scenario.stored, journal))

    for (const [round, count] of (scenario.rounds ?? [1]).entries()) {
      if (round > 0) yield* Effect.sleep(1000)
      const one = call(caller, journal)
      const all = count === 1 ? one : Effect.replicateEffect(one, count, { concurrency: "unbounded", discard: true })
      yield* realTime ? Effect.timeoutOrElse(all, { duration: 2 * settings.deadlineMs, orElse: stalled }) : all
    }
    const complete = transcript()
    journal.transcript = constant(complete)
    if (caller.trace !== undefined && journal.calls.at(-1)?.outcome === "answered") journal.trace = yield* caller.trace
  },
  Effect.scoped,
  Effect.provideService(References.MinimumLogLevel, "None")
)

/** Plays a scenario. Only a subject that cannot start makes it die; everything else is in the result. */
export const run: (scenario: Scenario, options?: Options) => Effect.Effect<Run> = Effect.fnUntraced(function* (
  scenario: Scenario,
  options: Options = {}
) {
  const { client = Subject.client(), server = Subject.simulatedServer() } = options
  const realTime = client.realTime === true || server.realTime === true
  const settings = { ...scenario.client, probeTimeoutMs: 3000, deadlineMs: 120_000, timeoutMs: 45_000 }
  const journal: Journal = { calls: [], ran: [], struck: [], trace: [] }
  const playing = play(scenario, { client, server, settings, realTime }, journal)
  const speeds = [client, server].flatMap(({ speed }) => speed ?? [])
  const speed = speeds.length > 0 ? Math.min(...speeds) : RealTime.defaultSpeed
  const exit = yield* Effect.exit(
    realTime
      ? RealTime.run(playing, { speed, countsHoldUps: client.realTime === true })
      : VirtualTime.run(playing, { horizon: 3_600_000 })
  )
  const cause = Exit.isSuccess(exit) ? undefined : Cause.squash(exit.cause)
  const deadlock = cause instanceof VirtualTime.Deadlock ? cause : undefined
  if (journal.transcript === undefined || cause !== deadlock) return yield* Effect.die(cause)

  const { calls, ran, struck, trace, stored } = journal
  const transcript = journal.transcript()
  return {
    scenario,
    settings,
    calls: calls.map((call) => ({
      ...call,
      version: versionOf(stepsOf(transcript), call.text),
      runs: ran.filter((text) => text === call.text).length
    })),
    elapsedMs: deadlock?.atMs ?? Math.max(0, ...calls.map(({ endedAt }) => endedAt)),
    deadlock: journal.runaway ?? deadlock?.message,
    trace,
    transcript,
    struck,
    speed: realTime ? speed : undefined,
    stored
  }
})
