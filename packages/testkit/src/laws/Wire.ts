/** The questions that laws ask of a transcript. */
import type { Call, Run } from "../Simulation.ts"
import * as Spec from "../Spec.ts"
import { type Step, stepsOf } from "../transcript/Step.ts"

export { isBatch } from "../transcript/Step.ts"

/** A step with which the server answered one of the client's. */
export interface Answer extends Step {
  readonly answers: Step
}

/** A run's steps, sorted by kind and in order. */
export interface Wire {
  readonly steps: ReadonlyArray<Step>
  /** The client's requests and notifications, and its GETs and DELETEs. */
  readonly sent: ReadonlyArray<Step>
  readonly answers: ReadonlyArray<Answer>
  /** The results of `initialize`. */
  readonly handshakes: ReadonlyArray<Answer>
  readonly isBefore: (one: Step, other: Step) => boolean
}

export const isRequest = (step: Step | undefined, method: string): boolean =>
  step?.from === "client" && step.message?.method === method

export const isCall = (step: Step | undefined): boolean => isRequest(step, "tools/call")
export const isProbe = (step: Step | undefined): boolean => isRequest(step, "server/discover")
export const isInitialize = (step: Step | undefined): boolean => isRequest(step, "initialize")

export const claimOf = (step: Step | undefined): unknown => step?.message && Spec.claimOf(step.message)
export const isModernRequest = (step: Step | undefined): boolean => claimOf(step) !== undefined

/** Whether a message relies on a handshake. A GET with no session may be the opening of HTTP+SSE. */
export const isLegacyRequest = (step: Step): boolean =>
  step.message === undefined ? sessionOf(step) !== undefined : !isModernRequest(step) && !isInitialize(step)

export const isOnHttp = ({ event }: Step): boolean => event === "request"
export const sessionOf = (step: Step | undefined): string | undefined => step?.headers?.[Spec.sessionHeader]
export const headerOf = (step: Step): string | undefined => step.headers?.[Spec.versionHeader]
export const agreedIn = (handshake: Step | undefined): unknown => handshake?.message?.result?.protocolVersion

/** The argument that tells one call from another. */
export const textOf = (step: Step | undefined): unknown => step?.message?.params?.arguments?.text
export const callOf = ({ calls }: Run, step: Step): Call | undefined => calls.find(({ text }) => text === textOf(step))

export const nameOf = (step: Step): string => step.message?.method ?? step.method ?? "a message"

/** Whether an answer lacks its request's id, so that no handler wrote it. */
export const isBare = ({ message, answers }: Answer): boolean => message?.id !== answers.message?.id

/** An answer in a few words, such as "400 with error -32600". */
export const describe = ({ status, message }: Step): string =>
  [status, message?.error ? `error ${JSON.stringify(message.error.code)}` : message && "a result"]
    .filter(Boolean)
    .join(" with ")

/** Whether two steps share a stream, or are both parts of HTTP exchanges. */
export const isAlongside = (request: Step, other: Step): boolean =>
  isOnHttp(request) ? isOnHttp(other.answers ?? other) : request.channel === other.channel

/** The handshake that a message follows: that of its session, or else the latest on its connection. */
export const handshakeOf = ({ handshakes, isBefore }: Wire, step: Step): Answer | undefined => {
  const earlier = handshakes.filter((handshake) => isBefore(handshake, step) && isAlongside(step, handshake))
  return earlier.findLast((handshake) => sessionOf(handshake) === sessionOf(step)) ?? earlier.at(-1)
}

/** How a modern request's headers differ from its body, or false. Base64 values are taken on trust. */
export const mismatchOf = (step: Step): string | false | undefined => {
  const { headers = {}, message } = step
  if (!isOnHttp(step) || message?.id === undefined || !isModernRequest(step)) return undefined
  const name = isCall(step) ? { "mcp-name": message.params?.name } : {}
  const expected = { [Spec.versionHeader]: claimOf(step), "mcp-method": message.method, ...name }
  const [header, body] =
    Object.entries(expected).find(([key, value]) => headers[key] !== value && !headers[key]?.startsWith("=?base64?")) ??
    []
  return header !== undefined && `${header} is ${headers[header] ?? "missing"} and the body has ${JSON.stringify(body)}`
}

const read = (steps: ReadonlyArray<Step>): Wire => {
  const places = new Map(steps.map((step, place) => [step, place]))
  const answers = steps.filter((step): step is Answer => step.answers !== undefined)
  return {
    steps,
    sent: steps.filter(
      ({ from, method = "POST", message }) => from === "client" && (method !== "POST" || message?.method !== undefined)
    ),
    answers,
    handshakes: answers.filter((answer) => isInitialize(answer.answers) && answer.message?.result !== undefined),
    isBefore: (one, other) => Number(places.get(one)) < Number(places.get(other))
  }
}

const known = new WeakMap<Run["transcript"], Wire>()

/** Read once for each run, since every law asks. */
export const wireOf = ({ transcript }: Run): Wire => {
  const wire = known.get(transcript) ?? read(stepsOf(transcript))
  known.set(transcript, wire)
  return wire
}
