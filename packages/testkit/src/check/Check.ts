/** Checks a client in another process: plays it the situations, and has the laws judge what the wire showed. */
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Spec from "../Spec.ts"
import { table } from "../transcript/Print.ts"
import * as Judge from "./Judge.ts"
import { endOf, hasConnected, isAnswered, type Play, play, type Stage, text, type Transport } from "./Play.ts"
import * as Revisions from "./Revisions.ts"
import type { Rule } from "./Rules.ts"
import * as Situations from "./Situations.ts"
import * as Trial from "./Trial.ts"

export interface Finding extends Pick<Rule, "rule" | "severity" | "message" | "spec" | "fix"> {
  readonly evidence: string
  /** The messages of the situation in `evidence`, one on each line. */
  readonly exchange: string
}

export interface Report {
  readonly revisions: ReadonlyArray<string>
  readonly findings: ReadonlyArray<Finding>
  readonly untested: ReadonlyArray<Judge.Untested>
}

class NeverConnected extends Data.TaggedError("NeverConnected")<{ readonly message: string }> {}
class NoResult extends Data.TaggedError("NoResult")<{ readonly message: string }> {}

/** Clients that are waiting cost little, and `Stage.starting` bounds those that are not. */
const concurrency = 12

/** Plays no more than the client can get through, so that one which does not work at all is told so soon. */
const playAll = <E>(stage: Stage<E>, transport: Transport): Effect.Effect<readonly [Play, ...Array<Play>], E> =>
  Effect.gen(function* () {
    const each = (situations: ReadonlyArray<Situations.Situation>) =>
      Effect.forEach(situations, (situation) => play(stage, situation, transport), { concurrency })
    const first = yield* play(stage, Situations.first, transport)
    if (!hasConnected(first)) return [first]
    const matrix = [first, ...(yield* each(Situations.matrix))] as const
    if (!matrix.some(isAnswered)) return matrix
    const isModern = Revisions.seenIn(matrix).some(Spec.isModern)
    const fitting = Situations.field.filter(
      ({ only = transport, forModern }) => only === transport && (isModern || !forModern)
    )
    return [...matrix, ...(yield* each(fitting))]
  })

const troubleWith = (first: Play): string => {
  const { transport, transcript, stderr } = first
  const problem = hasConnected(first)
    ? `connected, but did not exit 0 with the result of echo({ "text": "${text}" })`
    : transcript.entries.some(({ method }) => method === "GET")
      ? "sent only a GET, as a client of HTTP+SSE does, and that transport is not checked"
      : `sent no message to the ${transport === "http" ? "URL" : "executable"} in its last argument`
  return `On ${transport} the client ${problem}. It ${endOf(first)}.${stderr && ` Its stderr ends:\n${stderr}`}`
}

const placeOf = ({ situation, transport }: Play): string => `${situation.title}, on ${transport}.`

const findingOf = ({ rule: { rule, severity, message, spec, fix }, trial, detail }: Judge.Breach): Finding => ({
  rule,
  severity,
  message,
  evidence: `${placeOf(trial)} ${detail}`,
  spec,
  fix,
  exchange: table(trial.transcript)
})

/** Whether a breach shows again. A timer that fires while our answer is on its way looks like a decision, but only once. */
const recurs = <E>(stage: Stage<E>, { rule, trial }: Judge.Breach, trials: ReadonlyArray<Play>) => {
  // A client that had to be stopped was given all the time that there is.
  if (!rule.timed || trial.exit === undefined) return Effect.succeed(true)
  const plays = trials.filter(({ transport }) => transport === trial.transport)
  return Effect.map(play(stage, trial.situation, trial.transport), (again) =>
    Judge.breachesIn(Trial.make(again, plays)).some((breach) => breach.rule === rule)
  )
}

export const check = <E>(
  stage: Stage<E>,
  transports: ReadonlyArray<Transport>
): Effect.Effect<Report, E | NeverConnected | NoResult> =>
  Effect.gen(function* () {
    const played = yield* Effect.forEach(transports, (transport) => playAll(stage, transport), { concurrency })
    const trials = played.flatMap((plays) => plays.map((play) => Trial.make(play, plays)))
    const { breaches, untested } = Judge.judge(trials)
    const upheld = yield* Effect.filter(breaches, (breach) => recurs(stage, breach, trials), { concurrency })
    const findings = breaches.filter((breach) => upheld.includes(breach)).map(findingOf)
    const chance = breaches.filter((breach) => !upheld.includes(breach))

    const unusable = played.filter((plays) => !plays.some(isAnswered)).map(([first]) => first)
    if (unusable.length === played.length && !findings.some(({ severity }) => severity === "MUST")) {
      const message = unusable.map(troubleWith).join("\n")
      return yield* unusable.some(hasConnected) ? new NoResult({ message }) : new NeverConnected({ message })
    }
    return {
      revisions: Revisions.newestFirst(trials.flatMap(({ run }) => run.settings.versions)),
      findings,
      untested: [
        ...unusable.map((first) => ({ rule: `transport.${first.transport}`, evidence: troubleWith(first) })),
        ...chance.map(({ rule: { rule }, trial }) => ({
          rule,
          evidence: `${placeOf(trial)} It seemed to break the rule once, but not when that was played again.`
        })),
        ...untested
      ]
    }
  })
