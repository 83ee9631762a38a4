/** How a client chooses its version: when it probes, when it falls back, and how long it keeps a verdict. */
import { find, type Quirk, quirksOn } from "../peers/ServerQuirk.ts"
import type { Run } from "../Simulation.ts"
import * as Spec from "../Spec.ts"
import type { Step } from "../transcript/Step.ts"
import * as Law from "./Law.ts"
import { versionsOf } from "./Reach.ts"
import * as Wire from "./Wire.ts"

const { isCall, isInitialize, isModernRequest, isProbe, wireOf } = Wire

const speaksLegacy = ({ scenario }: Run): boolean => !versionsOf(scenario.client).every(Spec.isModern)

/** Whether a quirk may make a server seem not to speak a version. */
const conceals = (quirk: Quirk, version: string, isModern: boolean): boolean => {
  if (quirk._tag === "Lists") return !quirk.versions.includes(version)
  if (quirk._tag === "Status" && Spec.isTransient(quirk.status)) return false
  if (quirk._tag === "Result" || (quirk._tag === "Error" && quirk.data !== undefined)) return true
  if ("on" in quirk) return isModern || (quirk.on !== "probe" && quirk.on !== "early")
  if (quirk._tag === "StreamsReplies") return isModern && quirk.probeMs !== undefined
  return ["Redeploys", "CounterOffers", "CrashesAtStart", "Wedges", "SseOnly"].includes(quirk._tag)
}

/** Whether the client fell back with a modern request unanswered, which a timeout, an exit or a browser may cause. */
const gaveUpWaiting = ({ sent, answers, isBefore }: Wire.Wire): boolean => {
  const fallback = sent.findLast(isInitialize)
  if (fallback === undefined) return false
  return sent.some((request) => {
    const answer = answers.find((step) => step.answers === request)
    if (Wire.isOnHttp(request)) return answer?.fault?.kind === "opaque"
    const next = sent.find((step) => isInitialize(step) && isBefore(request, step))
    return isModernRequest(request) && next !== undefined && (answer === undefined || isBefore(next, answer))
  })
}

export const settlesOnNewest: Law.Law = Law.make("settles on the newest mutual version", (run) => {
  const { link, client, server, stored } = run.scenario
  const quirks = quirksOn(link, server)
  const [newest, older] = Spec.mutual(versionsOf(client), server.versions).toSorted().toReversed()
  if (newest === undefined || older === undefined || (stored ?? newest) < newest) return []
  if (quirks.some((quirk) => conceals(quirk, newest, server.versions.some(Spec.isModern)))) return []
  // After an offer that the server does not speak, the choice is the server's.
  const offer = Spec.ofEra(versionsOf(client), "legacy")[0]
  const chooses = Spec.isModern(newest)
    ? !gaveUpWaiting(wireOf(run))
    : newest === offer || find(quirks, "RefusesOffer") !== undefined
  return (chooses ? run.calls : []).map(({ text, outcome, version = newest }) =>
    outcome === "answered" ? version < newest && `${text} went at ${version}, though both speak ${newest}.` : undefined
  )
})

export const neverDowngrades: Law.Law = Law.make("never falls back after a modern error", (run) => {
  const { steps, answers } = wireOf(run)
  const forbids = (message: Spec.Message | undefined): boolean => {
    if (!Spec.isModernError(message)) return false
    const mutual = Spec.mutual(versionsOf(run.scenario.client), Spec.listOf(message) ?? [])
    return mutual.length === 0 || mutual.some(Spec.isModern)
  }
  if (!speaksLegacy(run) || !answers.some((step) => isModernRequest(step.answers) && forbids(step.message))) return []
  return steps.map((step, index) => {
    if (!isInitialize(step)) return false
    // An earlier round's evidence may be out of date.
    const since = Math.max(...run.calls.map(({ startedAt }) => (startedAt <= step.at ? startedAt : 0)))
    // A verdict is about one process, so what an earlier one said to a call is out of date too.
    const opened = steps.findLastIndex(({ event }, at) => at < index && event === "open")
    const heard = steps
      .slice(0, index)
      .filter(({ answers }, at) => at > opened || isProbe(answers))
      .filter(({ at, answers }) => at >= since && isModernRequest(answers))
    const { message, answers: asked } = heard.findLast(({ answers }) => isProbe(answers)) ?? heard.at(-1) ?? {}
    // Of two copies of a request that are out at once, the client may believe the one that is answered first.
    const meanwhile = heard.filter((answer) => asked !== undefined && steps.indexOf(answer) > steps.indexOf(asked))
    const copies = meanwhile.filter(({ answers }) => answers?.message?.method === asked?.message?.method)
    const forbidden = forbids(message) && copies.every((answer) => forbids(answer.message))
    return forbidden && `The client sent initialize after error ${message?.error?.code}.`
  })
})

export const outlastsOutages: Law.Law = Law.make("never falls back on a transient status", (run) => {
  const { sent, answers, isBefore } = wireOf(run)
  const fallback = sent.find(isInitialize)
  const heard = answers.filter((step) => isModernRequest(step.answers) && (!fallback || isBefore(step, fallback)))
  const outage = heard.findLast(({ status }) => Spec.isTransient(status))
  if (outage === undefined || !speaksLegacy(run)) return []
  const modern = Spec.ofEra(versionsOf(run.scenario.client), "modern")
  const isNoEvidence = ({ status, message }: Step): boolean =>
    Spec.isTransient(status) || Spec.mutual(modern, Spec.listOf(message) ?? []).length > 0
  return [fallback !== undefined && heard.every(isNoEvidence) && `The client sent initialize after ${outage.status}.`]
})

export const probesOnce: Law.Law = Law.make("probes once per server", (run) => {
  const { steps } = wireOf(run)
  const served = ({ answers, message }: Step) =>
    isCall(answers) && message?.result !== undefined && (!isModernRequest(answers) || "resultType" in message.result)
  let previous = -1
  return steps.map((step, index) => {
    if (!isProbe(step)) return undefined
    const [last, since] = [steps[previous], steps.slice(previous + 1, index)]
    previous = index
    if (last === undefined) return run.calls.length > 1 ? false : undefined
    if (since.some(({ event, status }) => event === "end" && status === undefined)) return undefined
    if (last.at === step.at && !since.some(({ from }) => from === "server")) return "Two probes were sent at once."
    const doubted = steps
      .slice(0, index)
      .some((call) => isCall(call) && !steps.some((it) => it.answers === call && served(it)))
    // A call from before the last probe says nothing of whether that probe led to a verdict.
    const hadVerdict = since.some((answer) => served(answer) && since.includes(answer.answers as Step))
    return hadVerdict && !doubted && "The client probed again, though nothing had contradicted its verdict."
  })
})

const isNegotiation = (step: Step): boolean => isProbe(step) || isInitialize(step)

const versionOf = (wire: Wire.Wire, step: Step): unknown =>
  Wire.claimOf(step) ??
  (isInitialize(step) ? step.message?.params?.protocolVersion : Wire.agreedIn(Wire.handshakeOf(wire, step)))

/** Whether an answer shows that the server does not take its request's version. A lost session has a law of its own. */
const contradicts = (wire: Wire.Wire, answer: Wire.Answer): boolean => {
  const { answers: request, message, status } = answer
  const listed = Spec.listOf(message)
  if (message?.error?.code === -32022 && listed !== undefined) {
    // A legacy verdict is about the era alone, as each handshake settles the version anew.
    return isInitialize(request) ? listed.every(Spec.isModern) : !listed.some((it) => it === versionOf(wire, request))
  }
  return isModernRequest(request) && status === 400 && Wire.isBare(answer) && !Spec.isModernError(message)
}

export const forgets: Law.Law = Law.make("forgets a verdict that was contradicted", (run) => {
  const { client, stored } = run.scenario
  const wire = wireOf(run)
  const { sent, answers, isBefore } = wire
  if (client.opening === "pinned") return []
  const lastWordOn = (version: unknown) => answers.findLast((step) => versionOf(wire, step.answers) === version)
  const inStore = [...new Set([stored, run.stored])].map((version) => {
    const last = version === undefined ? undefined : lastWordOn(version)
    if (last === undefined || !contradicts(wire, last)) return undefined
    return run.stored === version && `The store still holds ${version}, which got ${Wire.describe(last)}.`
  })
  // A client that does not probe guesses again once it has forgotten its verdict, which looks the same.
  const hadVerdict = (call: Step): boolean =>
    answers.some((it) => isNegotiation(it.answers) && it.message?.result !== undefined && isBefore(it, call))
  const refusals =
    client.opening === "lazy"
      ? []
      : answers.filter((it) => isCall(it.answers) && contradicts(wire, it) && hadVerdict(it.answers))
  const inMemory = refusals.map((refusal) => {
    const next = sent.find((step) => isCall(step) && Number(Wire.callOf(run, step)?.startedAt) > refusal.at)
    if (next === undefined) return undefined
    const version = versionOf(wire, next)
    const asked = sent.some((it) => isNegotiation(it) && isBefore(refusal.answers, it) && isBefore(it, next))
    // The server may since have served that version.
    const last = answers.findLast((it) => isBefore(it, next) && versionOf(wire, it.answers) === version)
    const kept = !asked && last?.message?.result === undefined && version === versionOf(wire, refusal.answers)
    return kept && `A new call went at ${String(version)} with no negotiation, after ${Wire.describe(refusal)}.`
  })
  return [...inStore, ...inMemory]
})
