/** What a server must answer to a modern request, a probe and a handshake. Each law picks out a kind of request, and says what is due to it. */
import * as Predicate from "effect/Predicate"
import type { Run } from "../Simulation.ts"
import * as Spec from "../Spec.ts"
import type { Step } from "../transcript/Step.ts"
import * as Law from "./Law.ts"
import * as Wire from "./Wire.ts"

const { claimOf, describe, isBatch, isInitialize, isOnHttp, nameOf, sessionOf, wireOf } = Wire

export interface Server {
  readonly wire: Wire.Wire
  readonly modern: ReadonlyArray<string>
  readonly legacy: ReadonlyArray<string>
}

const serverOf = (run: Run): Server => {
  const { versions } = run.scenario.server
  return { wire: wireOf(run), modern: Spec.ofEra(versions, "modern"), legacy: Spec.ofEra(versions, "legacy") }
}

/** Judges each answer to a request. One that the link broke is not the server's. */
export const onAnswers = (
  name: string,
  judge: (request: Step, answer: Wire.Answer, server: Server) => Law.Case
): Law.Law =>
  Law.make(name, (run) => {
    const server = serverOf(run)
    return server.wire.answers
      .filter(({ answers, fault }) => answers.message?.id !== undefined && fault === undefined)
      .map((answer) => judge(answer.answers, answer, server))
  })

const has = (versions: ReadonlyArray<string>, version: unknown): boolean => versions.some((it) => it === version)

/** Whether an answer is this error, under 400 if it is on HTTP. */
const refusesWith = (code: number, { status = 400, message }: Step): boolean =>
  status === 400 && message?.error?.code === code

/** A process may keep the era that it was opened in, so on a stream only what comes before initialize is judged. */
const isFresh = (request: Step, { sent, isBefore }: Wire.Wire): boolean =>
  isOnHttp(request) || !sent.some((it) => it.channel === request.channel && isInitialize(it) && isBefore(it, request))

const isPlain = (request: Step): boolean => !isInitialize(request) && !isBatch(request)
const capabilitiesOf = ({ message }: Step): unknown => message?.params?._meta?.[Spec.capabilitiesKey]
const isComplete = (request: Step): boolean => Predicate.isObject(capabilitiesOf(request))

export const demandsEqualHeaders: Law.Law = onAnswers("header equals body", (request, answer, { modern }) => {
  const mismatch = modern.length > 0 && Wire.mismatchOf(request)
  if (!mismatch) return undefined
  // With two faults in one request, the server may name either.
  const isOnlyFault = has(modern, claimOf(request)) && isComplete(request) && isPlain(request)
  const refused = isOnlyFault ? refusesWith(-32020, answer) : answer.status === 400 && answer.message?.error
  return !refused && `The server answered ${describe(answer)} when ${mismatch}.`
})

const isWellSent = (request: Step, { wire, modern }: Server): boolean =>
  modern.length > 0 && !Wire.mismatchOf(request) && isPlain(request) && isFresh(request, wire)

export const refusesVersion: Law.Law = onAnswers("an unsupported version gets -32022", (request, answer, server) => {
  const claim = claimOf(request)
  if (!Spec.isModern(claim) || has(server.modern, claim)) return undefined
  if (!isWellSent(request, server) || !isComplete(request)) return undefined
  return !refusesWith(-32022, answer) && `${nameOf(request)} at ${String(claim)} got ${describe(answer)}.`
})

export const demandsCapabilities: Law.Law = onAnswers("an incomplete request gets -32602", (request, answer, server) =>
  has(server.modern, claimOf(request)) && isWellSent(request, server) && capabilitiesOf(request) === undefined
    ? !refusesWith(-32602, answer) && `${nameOf(request)} with no capabilities got ${describe(answer)}.`
    : undefined
)

export const namesVersions: Law.Law = Law.make("a refusal names the versions", (run) => {
  const { wire, modern, legacy } = serverOf(run)
  return wire.steps.map((step) => {
    if (step.message?.error?.code === -32022) {
      const named = Spec.mutual([...modern, ...legacy], Spec.listOf(step.message) ?? []).length > 0
      return !named && "Error -32022 lists none of the server's versions in data.supported."
    }
    if (!isInitialize(step) || legacy.length > 0 || run.struck.length > 0) return undefined
    const said = JSON.stringify(wire.answers.find(({ answers }) => answers === step)?.message?.error ?? "")
    const named = modern.every((version) => said.includes(version))
    return !named && "A modern-only server refused initialize without naming its versions."
  })
})

/** The version that a server with a legacy era owes to an opening `initialize`. */
const dueTo = (request: Step, { wire, legacy }: Server): string | undefined => {
  const offer = request.message?.params?.protocolVersion
  if (!isInitialize(request) || !Spec.isDate(offer) || !isFresh(request, wire)) return undefined
  return has(legacy, offer) ? offer : legacy[0]
}

export const shakesHands: Law.Law = onAnswers(
  "initialize gets its offer or the newest version",
  (request, answer, server) => {
    const [due, offer, agreed] = [
      dueTo(request, server),
      request.message?.params?.protocolVersion,
      Wire.agreedIn(answer)
    ]
    const got = agreed === undefined ? describe(answer) : JSON.stringify(agreed)
    return due && agreed !== due && `An offer of ${String(offer)} got ${got}, not ${due}.`
  }
)

export const forgetsProbe: Law.Law = onAnswers("a refused probe leaves no state", (probe, refusal, server) => {
  if (!Wire.isProbe(probe) || refusal.message?.result !== undefined || !isFresh(probe, server.wire)) return undefined
  if (sessionOf(refusal) !== undefined && sessionOf(probe) === undefined) return "A refused probe was given a session."
  const { answers, isBefore } = server.wire
  const next = answers.find((it) => isBefore(refusal, it.answers) && Wire.isAlongside(probe, it) && !it.fault)
  if (next === undefined) return undefined
  const { answers: request, message } = next
  const isModernCall = Wire.isCall(request) && has(server.modern, claimOf(request)) && isComplete(request)
  if (dueTo(request, server) === undefined && !(isModernCall && isWellSent(request, server))) return undefined
  return message?.result === undefined && `After a refused probe, ${nameOf(request)} got ${describe(next)}.`
})
