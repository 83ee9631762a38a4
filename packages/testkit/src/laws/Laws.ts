/** Checks the laws of negotiation on a client or a server, over generated scenarios. */
import * as Arbitrary from "effect/Arbitrary"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Arbitraries from "../Arbitraries.ts"
import type { Scenario } from "../Scenario.ts"
import * as Simulation from "../Simulation.ts"
import * as Subject from "../Subject.ts"
import { table } from "../transcript/Print.ts"
import * as Law from "./Law.ts"

export { client, type Law, server } from "./Law.ts"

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
  readonly laws?: ReadonlyArray<Law.Law> | undefined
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
  laws: ReadonlyArray<Law.Law>,
  parts: Simulation.Options,
  { runs = 100, seed, replay }: Options
) {
  const holds = (scenario: Scenario) =>
    Effect.flatMap(Simulation.run(scenario, parts), (run) => {
      for (const { name, violation } of laws) {
        const detail = violation(run)
        if (detail !== undefined) return Effect.fail({ law: name, detail, run })
      }
      return Effect.succeed(true)
    })
  const result = yield* Arbitrary.checkEffect(
    scenarios,
    holds,
    replay === undefined ? { runs, seed, maxShrinks: 1000 } : { replay }
  )
  if (result._tag === "Passed") return { runs: result.runs }
  if (result._tag === "ReplayMismatch" && result.reason === "PropertyPassed") return { runs: 1 }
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
export const checkClient = (
  client: Subject.ClientSubject,
  options: Options = {}
): Effect.Effect<{ readonly runs: number }, LawBroken> =>
  check(options.scenarios ?? Arbitraries.clientScenario(options), options.laws ?? Law.client, { client }, options)

/** Plays simulated clients against a server. */
export const checkServer = (
  server: Subject.ServerSubject,
  options: Options = {}
): Effect.Effect<{ readonly runs: number }, LawBroken> =>
  check(
    options.scenarios ?? Arbitraries.serverScenario(options),
    options.laws ?? Law.server,
    { client: Subject.simulatedClient(), server },
    options
  )
