/** The revisions that a client was seen to speak, which are all that it is judged by. */
import * as Spec from "../Spec.ts"
import { type Step, stepsOf } from "../transcript/Step.ts"
import type { Play } from "./Play.ts"
import { madeUp } from "./Situations.ts"

const isHandshake = (step: Step | undefined): boolean => step?.message?.method === "initialize"

/** The versions that it named of its own accord. */
const named = (steps: ReadonlyArray<Step>): ReadonlyArray<unknown> =>
  steps.flatMap((step) => {
    const { from, message } = step
    if (from !== "client" || message === undefined) return []
    const offer = message.params?.protocolVersion
    return isHandshake(step) ? (Spec.isModern(offer) ? [] : offer) : Spec.claimOf(message)
  })

/** The version of its last handshake, if it went on to make its call under that. */
const accepted = (steps: ReadonlyArray<Step>): ReadonlyArray<unknown> => {
  const at = steps.findLastIndex(({ answers }) => isHandshake(answers))
  const called = steps.slice(at).some(({ message }) => message?.method === "tools/call")
  return called ? [steps[at]?.message?.result?.protocolVersion] : []
}

export const newestFirst = (versions: ReadonlyArray<string>): ReadonlyArray<string> =>
  [...new Set(versions)].toSorted().toReversed()

export const seenIn = (plays: ReadonlyArray<Play>): ReadonlyArray<string> => {
  const steps = plays.map(({ transcript }) => stepsOf(transcript))
  const [own, taken] = [steps.flatMap(named).filter(Spec.isDate), steps.flatMap(accepted).filter(Spec.isDate)]
  // A client that takes any counter-offer shows nothing by taking one, though it may well speak those before its own.
  const [offer = ""] = Spec.ofEra(own, "legacy")
  const spoken = taken.includes(madeUp.legacy) ? taken.filter((version) => version < offer) : taken
  return newestFirst([...own, ...spoken].filter((version) => !Object.values(madeUp).includes(version)))
}
