/** The shape of a law. Each looks only at a finished run, so it judges any client or server alike. */
import type { Run } from "../Simulation.ts"

/** Something that must hold in every run. */
export interface Law {
  /** What a failure calls it. */
  readonly name: string
  /** What went wrong, or undefined if the law held. */
  readonly violation: (run: Run) => string | undefined
  /** Whether the run put it to the test. Default: every run does. */
  readonly applies?: ((run: Run) => boolean) | undefined
}

/** How far apart two moments of a run may be and count as one. Real timers are not exact. */
export const slackOf = ({ speed = 0 }: Run): number => 250 * speed

/** One occasion to break a law: what went wrong, false if nothing did, or undefined if it was no occasion after all. */
export type Case = string | false | undefined

/** A law from its cases in a run. It applies where there is one, so its count cannot drift from what it checks. */
export const make = (name: string, cases: (run: Run) => ReadonlyArray<Case>): Law => ({
  name,
  violation: (run) => cases(run).find((found) => typeof found === "string"),
  applies: (run) => cases(run).some((found) => found !== undefined)
})
