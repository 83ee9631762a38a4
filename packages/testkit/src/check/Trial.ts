/** A play as the laws see it, and what real time leaves in doubt about it. */
import type { Run } from "../Simulation.ts"
import * as Spec from "../Spec.ts"
import { type Step, stepsOf, versionOf } from "../transcript/Step.ts"
import { endOf, hasConnected, isAnswered, type Play, text } from "./Play.ts"
import * as Revisions from "./Revisions.ts"

export interface Trial extends Play {
  readonly run: Run
  readonly steps: ReadonlyArray<Step>
  /** Why it may have gone as it did for another reason than the one on trial, such as a timer. */
  readonly doubt: string | undefined
}

/** A client that is stopped after less silence than this may have been about to act. */
const patienceMs = 4000

/** The wire does not show a client's own time limits, so the laws are given ones that no play reaches. */
const unseenMs = Number.MAX_SAFE_INTEGER

export const sent = (steps: ReadonlyArray<Step>, method: string): ReadonlyArray<Step> =>
  steps.filter(({ from, message }) => from === "client" && message?.method === method)

/** Whether `initialize` came while a probe was unanswered, which is the work of the client's probe timeout. */
const isOvertaken = (steps: ReadonlyArray<Step>): boolean => {
  const [[probe], [handshake]] = [sent(steps, "server/discover"), sent(steps, "initialize")]
  if (probe === undefined || handshake === undefined) return false
  const between = steps.slice(steps.indexOf(probe), steps.indexOf(handshake))
  return between.length > 0 && !between.some(({ answers, fault }) => answers === probe || fault !== undefined)
}

/** Whether the client fails with the same server when that has no quirk, so that the quirk explains nothing. */
const failsAnyway = ({ situation: { server } }: Play, plays: ReadonlyArray<Play>): boolean =>
  server.quirks.length > 0 &&
  plays.some((other) => {
    const { versions, quirks } = other.situation.server
    return quirks.length === 0 && versions.join() === server.versions.join() && !isAnswered(other)
  })

const doubtOf = (play: Play, steps: ReadonlyArray<Step>, plays: ReadonlyArray<Play>): string | undefined => {
  const { situation, exit, flooded, endedAt } = play
  if (!hasConnected(play)) return `It ${endOf(play)}, and had sent nothing.`
  if (!plays.some(isAnswered)) return "It completed the call with no server."
  if (!isAnswered(play) && failsAnyway(play, plays)) return "It fails with a faultless server of that era too."
  if (exit === undefined && !flooded && !isAnswered(play) && endedAt - (steps.at(-1)?.at ?? 0) < patienceMs) {
    return "The timeout came while it may still have been at work. Give it a longer --timeout."
  }
  if (situation.topic === "retry" && sent(steps, "server/discover").length === 0) return "It sends no probe."
  const isLate = situation.topic === "silence" || situation.topic === "slow start"
  return !isLate && isOvertaken(steps) ? "It sent initialize before its probe had been answered." : undefined
}

/** `plays` are all those on its transport. The other does not count, since a client may have no fallback there. */
export const make = (play: Play, plays: ReadonlyArray<Play>): Trial => {
  const { situation, transport, transcript, runs, exit, endedAt } = play
  const steps = stepsOf(transcript)
  const opener = steps.find(({ message }) => message !== undefined && Spec.claimOf(message) !== undefined)
  // The laws excuse a client that chose not to probe. Where the choice itself is on trial, it is held to a probe.
  const isLazy =
    opener !== undefined && opener.message?.method !== "server/discover" && situation.topic !== "early call"
  const client = { versions: Revisions.seenIn(plays), opening: isLazy ? "lazy" : "discover" } as const
  const outcome = isAnswered(play) ? "answered" : exit === undefined ? "hung" : "failed"
  const run: Run = {
    scenario: { link: transport === "stdio" ? "stream" : "http", client, server: situation.server },
    settings: { ...client, probeTimeoutMs: 3000, deadlineMs: unseenMs, timeoutMs: unseenMs },
    calls: [{ text, outcome, version: versionOf(steps, text), runs, startedAt: 0, endedAt }],
    elapsedMs: endedAt,
    deadlock: outcome === "hung" ? `The client ${endOf(play)}.` : undefined,
    trace: [],
    transcript,
    struck: [],
    speed: 1
  }
  return { ...play, run, steps, doubt: doubtOf(play, steps, plays) }
}
