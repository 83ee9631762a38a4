/** Checks the laws of negotiation on a client or a server, over generated scenarios. */
import * as Arbitrary from "effect/Arbitrary"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Arbitraries from "../Arbitraries.ts"
import type { Scenario } from "../Scenario.ts"
import * as Simulation from "../Simulation.ts"
import * as Subject from "../Subject.ts"
import { table } from "../transcript/Print.ts"
import * as Era from "./EraLaws.ts"
import type { Law } from "./Law.ts"
import * as Message from "./MessageLaws.ts"
import * as Outcome from "./OutcomeLaws.ts"
import * as Resend from "./ResendLaws.ts"
import * as Server from "./ServerLaws.ts"
import * as Session from "./SessionLaws.ts"

export type { Law } from "./Law.ts"

// A check reports the first law that is broken, so a cause comes before what follows from it.

/** The laws that bind a client. */
export const client: ReadonlyArray<Law> = [
  Outcome.endsInTime,
  Message.introducesItself,
  Message.startsAfresh,
  Message.confirms,
  Message.sendsAgreedHeader,
  Message.sendsSession,
  Message.declaresCapabilities,
  Outcome.bothSpeak,
  Era.neverDowngrades,
  Era.outlastsOutages,
  Message.sendsEqualHeaders,
  Era.probesOnce,
  Era.settlesOnNewest,
  Message.replacesSession,
  Era.forgets,
  Resend.waits,
  Resend.atMostOnce,
  Resend.acceptsFailure,
  Resend.ownsUp,
  Outcome.reportsVersions,
  Outcome.agrees
]

/** The laws that bind a server. */
export const server: ReadonlyArray<Law> = [
  Outcome.ends,
  Outcome.bothSpeak,
  Server.demandsEqualHeaders,
  Server.refusesVersion,
  Server.demandsCapabilities,
  Resend.atMostOnce,
  Server.namesVersions,
  Server.forgetsProbe,
  Server.shakesHands,
  ...Session.headerTable,
  Session.endsSessions,
  Session.demandsSession,
  Outcome.serves
]

/** A check that passed. */
export interface Report {
  /** How many scenarios were played. */
  readonly runs: number
  /** For each law by name, how many of them put it to the test. A law at 0 has shown nothing. */
  readonly applied: Readonly<Record<string, number>>
}

/** A law was broken. The message has the law, the smallest scenario found, its transcript and how to replay it. */
export class LawBroken extends Data.TaggedError("LawBroken")<{
  readonly message: string
  readonly law: string
  readonly run: Simulation.Run
  /** Pass this as `replay`, with the same other options, to go straight to this failure. */
  readonly replay: string
}> {}

/** What to check, and on how much. */
export interface Options extends Arbitraries.Options {
  /** Default: `Laws.client` or `Laws.server`. */
  readonly laws?: ReadonlyArray<Law> | undefined
  /** Replaces the generated scenarios. */
  readonly scenarios?: Arbitrary.Arbitrary<Scenario> | undefined
  /** Default 100. */
  readonly runs?: number | undefined
  /** Default: a random one. */
  readonly seed?: string | number | undefined
  /** The token from a `LawBroken`, to go straight to that failure. */
  readonly replay?: string | undefined
}

const check = Effect.fnUntraced(function* (
  scenarios: Arbitrary.Arbitrary<Scenario>,
  laws: ReadonlyArray<Law>,
  parts: Simulation.Options,
  { runs = 100, seed, replay }: Options
) {
  const applied = new Map(laws.map(({ name }) => [name, 0]))
  const holds = (scenario: Scenario) =>
    Effect.flatMap(Simulation.run(scenario, parts), (run) => {
      for (const { name, violation } of laws) {
        const detail = violation(run)
        if (detail !== undefined) return Effect.fail({ law: name, detail, run })
      }
      const tested = laws.filter(({ applies }) => applies?.(run) ?? true)
      for (const name of new Set(tested.map((law) => law.name))) applied.set(name, (applied.get(name) ?? 0) + 1)
      return Effect.succeed(true)
    })
  const result = yield* Arbitrary.checkEffect(
    scenarios,
    holds,
    replay === undefined ? { runs, seed, maxShrinks: 1000 } : { replay }
  )
  const report = (runs: number): Report => ({ runs, applied: Object.fromEntries(applied) })
  if (result._tag === "Passed") return report(result.runs)
  if (result._tag === "ReplayMismatch" && result.reason === "PropertyPassed") return report(1)
  if (result._tag !== "Falsified" || result.failure._tag !== "PropertyError") {
    return yield* Effect.die(new Error(Arbitrary.formatCheckFailure(result)))
  }
  const { law, detail, run } = result.failure.error
  const message = [
    `Broken law: ${law}. ${detail}`,
    table(run.transcript),
    `Scenario: ${JSON.stringify(run.scenario)}\nReplay: ${result.replay}`
  ].join("\n\n")
  return yield* new LawBroken({ message, law, run, replay: result.replay })
})

/** Plays a client against simulated servers. */
export const checkClient = (subject: Subject.ClientSubject, options: Options = {}): Effect.Effect<Report, LawBroken> =>
  check(options.scenarios ?? Arbitraries.clientScenario(options), options.laws ?? client, { client: subject }, options)

/** Plays simulated clients against a server. */
export const checkServer = (subject: Subject.ServerSubject, options: Options = {}): Effect.Effect<Report, LawBroken> =>
  check(
    options.scenarios ?? Arbitraries.serverScenario(options),
    options.laws ?? server,
    { client: Subject.simulatedClient(), server: subject },
    options
  )
