/** What a client's messages must hold: a modern request's metadata, the handshake, and a session's headers. */
import * as Predicate from "effect/Predicate"
import * as Spec from "../Spec.ts"
import type { Step } from "../transcript/Step.ts"
import * as Law from "./Law.ts"
import { versionsOf } from "./Reach.ts"
import * as Wire from "./Wire.ts"

const { handshakeOf, isCall, isInitialize, isOnHttp, nameOf, sessionOf, wireOf } = Wire

export const sendsEqualHeaders: Law.Law = Law.make("header equals body", (run) =>
  wireOf(run)
    .sent.map(Wire.mismatchOf)
    .map((mismatch) => mismatch && `In a request, ${mismatch}.`)
)

export const declaresCapabilities: Law.Law = Law.make("a modern request is complete", (run) =>
  wireOf(run)
    .sent.filter((step) => Wire.isModernRequest(step) && step.message?.id !== undefined)
    .map((step) => {
      const declared = Predicate.isObject(step.message?.params?._meta?.[Spec.capabilitiesKey])
      return !declared && `${nameOf(step)} has no ${Spec.capabilitiesKey} in its _meta.`
    })
)

export const introducesItself: Law.Law = Law.make("initialize is complete", (run) =>
  wireOf(run)
    .sent.filter(isInitialize)
    .map(({ message }) => {
      const { protocolVersion, capabilities, clientInfo } = message?.params ?? {}
      const { name, version } = Predicate.isObject(clientInfo) ? clientInfo : {}
      if (typeof protocolVersion !== "string") return "initialize has no protocolVersion."
      if (!Predicate.isObject(capabilities)) return "initialize has no capabilities."
      if (typeof name !== "string" || typeof version !== "string") {
        return "initialize has no clientInfo with a name and a version."
      }
      const spoken = versionsOf(run.scenario.client).includes(protocolVersion)
      return !spoken && `initialize offers ${JSON.stringify(protocolVersion)}, which the client does not speak.`
    })
)

export const startsAfresh: Law.Law = Law.make("initialize carries no session id", (run) => {
  const wire = wireOf(run)
  return wire.sent.filter(isInitialize).map((step) => {
    if (sessionOf(step) !== undefined) return `initialize was sent in ${sessionOf(step)}.`
    return sessionOf(handshakeOf(wire, step)) === undefined ? undefined : false
  })
})

export const confirms: Law.Law = Law.make("confirms a handshake before using it", (run) => {
  const wire = wireOf(run)
  const confirmations = wire.sent.filter(
    (step) => Wire.isRequest(step, "notifications/initialized") && step.message?.id === undefined
  )
  return wire.sent
    .filter((step) => isCall(step) && Wire.isLegacyRequest(step))
    .map((call) => {
      const handshake = handshakeOf(wire, call)
      if (handshake === undefined) return "A call named no version, and followed no handshake."
      // With no session to tell them apart, a confirmation may be for either of two handshakes that overlap.
      const confirmed = confirmations.some((step) => {
        const own = handshakeOf(wire, step)
        const overlaps = own !== undefined && Wire.isAlongside(call, own) && wire.isBefore(handshake.answers, own)
        return overlaps && sessionOf(own) === sessionOf(handshake) && wire.isBefore(step, call)
      })
      return !confirmed && "A call was sent with no notifications/initialized before it."
    })
})

/** Judges each HTTP request that follows a handshake at a version that the client speaks. */
const afterHandshake = (name: string, judge: (request: Step, handshake: Step, agreed: string) => Law.Case): Law.Law =>
  Law.make(name, (run) => {
    const wire = wireOf(run)
    const ours = Spec.ofEra(versionsOf(run.scenario.client), "legacy")
    return wire.sent.map((step) => {
      const handshake = isOnHttp(step) && Wire.isLegacyRequest(step) ? handshakeOf(wire, step) : undefined
      const agreed = handshake && ours.find((version) => version === Wire.agreedIn(handshake))
      return handshake === undefined || agreed === undefined ? undefined : judge(step, handshake, agreed)
    })
  })

export const sendsAgreedHeader: Law.Law = afterHandshake(
  "sends the agreed version as its header",
  (request, _, agreed) => {
    const header = Wire.headerOf(request)
    if (header === undefined && agreed < Spec.firstWithHeader) return undefined
    const sent = header === undefined ? "no version header" : `the version header ${JSON.stringify(header)}`
    return header !== agreed && `${nameOf(request)} has ${sent}, though ${agreed} was agreed.`
  }
)

export const sendsSession: Law.Law = afterHandshake("sends its session id", (request, handshake) => {
  const session = sessionOf(handshake)
  return session && sessionOf(request) !== session && `${nameOf(request)} lacks the id of ${session}.`
})

// A 404 with the call's id may be its handler's, and then the session is sound.
export const replacesSession: Law.Law = Law.make("opens a new session after 404", (run) => {
  const { sent, answers, isBefore } = wireOf(run)
  return answers.map((answer) => {
    const { answers: refused, status, at } = answer
    const session = sessionOf(refused)
    if (status !== 404 || session === undefined || !isCall(refused) || !Wire.isBare(answer)) return undefined
    const isNew = (step: Step): boolean =>
      Wire.textOf(step) === Wire.textOf(refused) || Number(Wire.callOf(run, step)?.startedAt) > at
    if (sent.some((step) => isCall(step) && sessionOf(step) === session && isBefore(answer, step) && isNew(step))) {
      return `A call was sent in ${session} after it had got 404.`
    }
    const reopened = sent.some((step) => (isInitialize(step) || Wire.isModernRequest(step)) && isBefore(refused, step))
    const next = run.calls.find(({ startedAt }) => startedAt > at)
    if (reopened) return false
    return next && `${next.text} was made after ${session} had got 404, and no new session was opened.`
  })
})
