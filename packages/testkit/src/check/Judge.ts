/** Has the client's laws judge each trial, and the rules name what they find. */
import * as Laws from "../laws/Laws.ts"
import * as Spec from "../Spec.ts"
import { endOf, text } from "./Play.ts"
import { agrees, type Rule, rules, type Scope, untestable } from "./Rules.ts"
import type { Trial } from "./Trial.ts"

export interface Breach {
  readonly rule: Rule
  readonly trial: Trial
  /** What was seen, in a sentence. */
  readonly detail: string
}

export interface Untested {
  readonly rule: string
  readonly evidence: string
}

const isFor = ({ era, transport }: Scope, trial: Trial): boolean => {
  const eras = era === undefined ? [] : era === "both" ? (["legacy", "modern"] as const) : [era]
  const isSpoken = eras.every((needed) => Spec.ofEra(trial.run.settings.versions, needed).length > 0)
  return isSpoken && (transport ?? trial.transport) === trial.transport
}

const isAbout = (rule: Rule, trial: Trial): boolean =>
  isFor(rule, trial) && (rule.topics?.includes(trial.situation.topic) ?? true)

const doubtAbout = (rule: Rule, trial: Trial): string | undefined => (rule.timed ? trial.doubt : undefined)

/** A law names a call by its text, and expects an error where a process has only its exit and its log. */
const told = ({ law, rule }: Rule, trial: Trial, detail: string): string => {
  if (law !== agrees) return detail.replace(new RegExp(`^${text} `), "The call ")
  const log = rule === "call.fails" && trial.stderr !== "" ? ` Its stderr ends: ${trial.stderr}` : ""
  return `The client did not report the result, and ${endOf(trial)}.${log}`
}

/** What seems broken in a trial, whether or not it is in doubt. */
const suspicionsIn = (trial: Trial): ReadonlyArray<Breach> => {
  const found: Array<Breach> = []
  for (const { name, violation } of Laws.client) {
    const detail = violation(trial.run)
    if (detail === undefined) continue
    const others = found.map(({ rule }) => rule)
    const rule = rules.find((it) => it.law === name && isAbout(it, trial) && (it.when?.(trial, detail, others) ?? true))
    if (rule === undefined || (rule.timed && others.some(({ refused }) => refused))) continue
    found.push({ rule, trial, detail: told(rule, trial, detail) })
  }
  return found
}

const isCertain = ({ rule, trial }: Breach): boolean => doubtAbout(rule, trial) === undefined

export const breachesIn = (trial: Trial): ReadonlyArray<Breach> => suspicionsIn(trial).filter(isCertain)

/** Why no trial put a rule to the test, if none did. */
const whyUntested = (rule: Rule, trials: ReadonlyArray<Trial>): string | undefined => {
  if (rule.unseen === false) return undefined
  const law = Laws.client.find(({ name }) => name === rule.law)
  const occasions = trials.filter((trial) => isAbout(rule, trial) && (law?.applies?.(trial.run) ?? true))
  const doubts = occasions.map((trial) => doubtAbout(rule, trial))
  if (doubts.includes(undefined)) return undefined
  return doubts[0] ?? rule.unseen ?? "No exchange with it put the rule to the test."
}

const gravity: ReadonlyArray<Rule["severity"]> = ["MUST", "SHOULD", "FIELD"]

/** The first breach of each rule, gravest first, and the rules for this client that nothing tested. */
export const judge = (
  trials: ReadonlyArray<Trial>
): { readonly breaches: ReadonlyArray<Breach>; readonly untested: ReadonlyArray<Untested> } => {
  const all = trials.flatMap(suspicionsIn)
  const concerns = (scope: Scope): boolean => trials.some((trial) => isFor(scope, trial))
  return {
    breaches: rules
      .toSorted((one, other) => gravity.indexOf(one.severity) - gravity.indexOf(other.severity))
      .flatMap((rule) => all.find((breach) => breach.rule === rule && isCertain(breach)) ?? []),
    untested: [
      ...rules.filter(concerns).flatMap((rule) => {
        const seeming = all.filter((breach) => breach.rule === rule)
        // A rule that seems broken in one trial is not cleared by being kept in another.
        const evidence = seeming.some(isCertain) ? undefined : (seeming[0]?.trial.doubt ?? whyUntested(rule, trials))
        return evidence === undefined ? [] : { rule: rule.rule, evidence }
      }),
      ...untestable.filter(concerns).map(({ rule, unseen }) => ({ rule, evidence: unseen }))
    ]
  }
}
