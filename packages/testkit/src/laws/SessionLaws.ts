/** What a server must answer on HTTP after a handshake, by the request's version header and session id. */
import * as Spec from "../Spec.ts"
import type { Step } from "../transcript/Step.ts"
import type * as Law from "./Law.ts"
import { onAnswers, type Server } from "./ServerLaws.ts"
import * as Wire from "./Wire.ts"

const { describe, headerOf, isBatch, nameOf, sessionOf } = Wire

/** A request that follows a handshake. */
interface Followed extends Server {
  readonly request: Step
  readonly answer: Wire.Answer
  readonly header: string | undefined
  readonly agreed: unknown
  /** The id that the handshake gave, if any. */
  readonly session: string | undefined
  /** The DELETEs of that session so far. */
  readonly deletes: ReadonlyArray<Step>
}

const afterHandshake = (name: string, judge: (followed: Followed) => Law.Case): Law.Law =>
  onAnswers(name, (request, answer, server) => {
    const { wire } = server
    const handshake = Wire.isOnHttp(request) && Wire.isLegacyRequest(request) && Wire.handshakeOf(wire, request)
    if (!handshake) return undefined
    const [header, agreed, session] = [headerOf(request), Wire.agreedIn(handshake), sessionOf(handshake)]
    const deletes = wire.sent.filter(
      (step) => step.method === "DELETE" && sessionOf(step) === session && wire.isBefore(step, request)
    )
    return judge({ ...server, request, answer, header, agreed, session, deletes })
  })

// Where a request has two faults the server may name either, so each law judges one that is otherwise sound.
const isLive = ({ request, session, deletes }: Followed): boolean =>
  sessionOf(request) === session && deletes.length === 0
const isServable = ({ request }: Followed): boolean =>
  !isBatch(request) && (Wire.isCall(request) || Wire.isRequest(request, "ping"))

const isServed = ({ status }: Step): boolean => Number(status) < 400

const unless = (kept: boolean, { request, answer, header }: Followed): Law.Case => {
  const sent = header === undefined ? "no version header" : `the version header ${JSON.stringify(header)}`
  return !kept && `${nameOf(request)} with ${sent} got ${describe(answer)}.`
}

const serves = (name: string, picks: (followed: Followed) => boolean): Law.Law =>
  afterHandshake(name, (it) =>
    isLive(it) && isServable(it) && picks(it) ? unless(isServed(it.answer), it) : undefined
  )

// A server whose revisions all predate the header may ignore it.
const refuses = (name: string, picks: (header: string, server: Server) => boolean): Law.Law =>
  afterHandshake(name, (it) => {
    const knows = it.legacy.some((version) => version >= Spec.firstWithHeader)
    const due = knows && isLive(it) && isServable(it) && it.header !== undefined && picks(it.header, it)
    return due ? unless(it.answer.status === 400, it) : undefined
  })

const assumesAgreed = afterHandshake("a missing version header means the agreed one", (it) => {
  const { wire, request, answer, header, agreed } = it
  if (header !== undefined || !isLive(it) || (answer.status === 400 && Spec.mayRequireHeader(it.legacy)))
    return undefined
  if (!isBatch(request)) return isServable(it) ? unless(isServed(answer), it) : undefined
  // With no session, a server has no way to know what was agreed.
  const twin = it.session && wire.answers.find(({ answers }) => isBatch(answers) && headerOf(answers) === agreed)
  if (!twin || twin.fault !== undefined) return undefined
  const differs = isServed(twin) !== isServed(answer)
  return differs && `A batch got ${describe(twin)} with the agreed version header, and ${describe(answer)} with none.`
})

export const headerTable: ReadonlyArray<Law.Law> = [
  // Equal copies of a header arrive joined, and a server may read them as one.
  refuses("a malformed version header gets 400", (header) => !Spec.isDate([...new Set(header.split(", "))].join())),
  refuses(
    "an unsupported version header gets 400",
    (header, { modern, legacy }) => Spec.isDate(header) && ![...modern, ...legacy].includes(header)
  ),
  serves("the agreed version header is served", ({ header, agreed }) => header === agreed),
  serves(
    "another supported version header is served",
    ({ header = "", agreed, legacy }) => header !== agreed && legacy.includes(header)
  ),
  assumesAgreed
]

const hasOnlySessionInDoubt = (it: Followed): boolean =>
  it.session !== undefined && it.header === it.agreed && isServable(it)

export const endsSessions: Law.Law = afterHandshake("an ended session gets 404", (it) => {
  const { wire, request, answer, session, deletes } = it
  const ended = wire.answers.some((other) => deletes.includes(other.answers) && isServed(other))
  if (!ended || !hasOnlySessionInDoubt(it) || sessionOf(request) !== session) return undefined
  return answer.status !== 404 && `After DELETE, ${nameOf(request)} got ${describe(answer)}.`
})

// A server need not require the id that it gave.
export const demandsSession: Law.Law = afterHandshake("a missing session id is served or gets 400", (it) => {
  const { request, answer } = it
  if (!hasOnlySessionInDoubt(it) || sessionOf(request) !== undefined) return undefined
  return !isServed(answer) && answer.status !== 400 && `${nameOf(request)} with no session id got ${describe(answer)}.`
})
