/** What a server must answer. Each law picks out a kind of request, and says what is due to it. */
import * as Predicate from "effect/Predicate"
import type { Run } from "../Simulation.ts"
import * as Spec from "../Spec.ts"
import type { Step } from "../transcript/Step.ts"
import * as Law from "./Law.ts"
import * as Wire from "./Wire.ts"

const { claimOf, describe, headerOf, isInitialize, isOnHttp, nameOf, sessionOf, wireOf } = Wire

interface Server {
  readonly wire: Wire.Wire
  readonly modern: ReadonlyArray<string>
  readonly legacy: ReadonlyArray<string>
}

const serverOf = (run: Run): Server => {
  const { versions } = run.scenario.server
  return { wire: wireOf(run), modern: Spec.ofEra(versions, "modern"), legacy: Spec.ofEra(versions, "legacy") }
}

/** Judges each answer to a request. One that the link broke is not the server's. */
const onAnswers = (name: string, judge: (request: Step, answer: Wire.Answer, server: Server) => Law.Case): Law.Law =>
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

const isBatch = ({ text }: Step): boolean => text?.startsWith("[") === true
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

/** The DELETEs of a request's session that were sent before it. */
const deletesOf = (request: Step, { sent, isBefore }: Wire.Wire): ReadonlyArray<Step> =>
  sent.filter((step) => step.method === "DELETE" && sessionOf(step) === sessionOf(request) && isBefore(step, request))

/** Judges the version header of each request in a live session. Servers that predate the header may ignore it. */
const onHeader = (
  name: string,
  due: "served" | "refused",
  picks: (header: string | undefined, server: Server, agreed: unknown) => boolean
): Law.Law =>
  onAnswers(name, (request, answer, server) => {
    const { wire, legacy } = server
    const handshake = isOnHttp(request) && Wire.isLegacyRequest(request) ? Wire.handshakeOf(wire, request) : undefined
    if (handshake === undefined || sessionOf(handshake) !== sessionOf(request)) return undefined
    if (deletesOf(request, wire).length > 0 || isBatch(request)) return undefined
    if (!Wire.isCall(request) && !Wire.isRequest(request, "ping")) return undefined
    const header = headerOf(request)
    if (!picks(header, server, Wire.agreedIn(handshake))) return undefined
    if (due === "refused" && legacy.every((version) => version < Spec.firstWithHeader)) return undefined
    const kept = due === "served" ? Number(answer.status) < 400 : answer.status === 400
    const sent = header === undefined ? "no version header" : `the version header ${JSON.stringify(header)}`
    return !kept && `${nameOf(request)} with ${sent} got ${describe(answer)}.`
  })

export const headerTable: ReadonlyArray<Law.Law> = [
  onHeader("a malformed version header gets 400", "refused", (header) => {
    // Equal copies of a header arrive joined, and a server may read them as one.
    const copies = new Set(header?.split(", "))
    return header !== undefined && (copies.size > 1 || ![...copies].every(Spec.isDate))
  }),
  onHeader(
    "an unsupported version header gets 400",
    "refused",
    (header, { modern, legacy }) => Spec.isDate(header) && ![...modern, ...legacy].includes(header)
  ),
  onHeader("the agreed version header is served", "served", (header, _, agreed) => header === agreed),
  onHeader(
    "another supported version header is served",
    "served",
    (header, { legacy }, agreed) => header !== agreed && has(legacy, header)
  ),
  onHeader("a missing version header is served", "served", (header) => header === undefined)
]

export const endsSessions: Law.Law = onAnswers("an ended session gets 404", (request, answer, { wire }) => {
  const session = sessionOf(request)
  const handshake = session !== undefined && Wire.isLegacyRequest(request) && Wire.handshakeOf(wire, request)
  // With a second fault in the request, the server may name either.
  if (!handshake || headerOf(request) !== Wire.agreedIn(handshake) || isBatch(request)) return undefined
  const deletes = deletesOf(request, wire)
  const ended = wire.answers.some(
    ({ answers, status = 0 }) => deletes.includes(answers) && status >= 200 && status < 300
  )
  // A server cannot tell an id that it never gave from one that it has forgotten.
  const unknown = (sessionOf(handshake) ?? session) !== session
  return ended || unknown ? answer.status !== 404 && `${nameOf(request)} got ${describe(answer)}.` : undefined
})
