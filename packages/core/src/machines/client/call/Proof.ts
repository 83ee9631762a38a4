/**
 * The one rule for sending a request again: only on proof that it did not run. An error's text is never proof.
 *
 * A handler's error always has the request's id, so a refusal without it came from something in front of the handler.
 * Many servers put the id on such refusals too, and others put a handler's error under 400. An experiment tells them
 * apart: a control, which is a request that runs nothing, sent on the same terms.
 */
import { fieldsOf } from "../../../protocol/Envelope.ts"
import { Code, type ErrorObject } from "../../../protocol/JsonRpc.ts"
import * as Tasks from "../../../protocol/Tasks.ts"
import { type Answer, hasCode, hasStatus, hasStatusClass, isDenied } from "../Answer.ts"
import type { Event } from "./Model.ts"

/** `provisional` is proof only if a negotiation then finds another version, or replaces a lost session. */
export type Proof = "certain" | "provisional"

/** Whether no handler can have written the answer. */
export const isBare = ({ bare, error }: Answer): boolean => bare ?? error === undefined

export const isThrottled = (answer: Answer): boolean => hasStatus(answer, 408, 429)

/** The modern era reserves these codes for checks before dispatch. A legacy handler may use any code. */
export const isReserved = ({ era, answer }: Event): boolean =>
  hasCode(answer, Code.UnsupportedVersion, Code.HeaderMismatch) &&
  (era === "modern" || hasStatus(answer, 400) || Array.isArray(fieldsOf(answer.error?.data).supported))

/** A notification has no id to give back, so its handler's 400 looks like any other. */
const mayBeHandlers = ({ answer, notification }: Event): boolean =>
  notification ? hasStatus(answer, 400) : !isBare(answer)

/** Whether a 401 or 403 came before dispatch, as authorisation does. */
export const isDeniedUnrun = (answer: Answer): boolean =>
  answer.result === undefined && (isBare(answer) || answer.http?.challenge !== undefined)

/** Whether a request may be sent again with no proof. A handshake that was refused has opened no session. */
export const changesNothing = (method = ""): boolean =>
  /^(ping|initialize|server\/discover|(tools|prompts|resources(\/templates)?|tasks)\/list)$/.test(method)

const isTurnedAway = (call: Event): boolean => {
  const { answer } = call
  if (isDenied(answer)) return call.notification === true || isDeniedUnrun(answer)
  if (isThrottled(answer)) return !mayBeHandlers(call) || answer.http?.retryAfterMs !== undefined
  // Some gateways give 413 for a result that is too large.
  return hasStatusClass(answer, 4) && !hasStatus(answer, 413) && !mayBeHandlers(call)
}

/** This is how a modern server says that it lacks a method, and it may lack the control too. */
const isUnknownMethod = ({ era, answer }: Event): boolean =>
  era === "modern" && hasStatus(answer, 404) && hasCode(answer, Code.MethodNotFound)

/** Whether a control could tell a refusal from a handler's error. A 5xx proves nothing, whatever a control gets. */
export const needsControl = (call: Event): boolean =>
  mayBeHandlers(call) &&
  (call.assumed ? !hasStatusClass(call.answer, 5) : hasStatusClass(call.answer, 4) && !isUnknownMethod(call))

const isRefusedAlike = ({ answer, control, notification }: Event): boolean =>
  control !== undefined &&
  (notification === true || (control.error !== undefined && (!isBare(control) || answer.bare === false))) &&
  control.error?.code === answer.error?.code &&
  control.http?.status === answer.http?.status

/** What shows that a request did not run, if anything does. */
export const proofOf = (call: Event): Proof | undefined => {
  const { answer } = call
  if (answer.result !== undefined) return undefined
  if (answer.fault?.kind === "unreachable" || isReserved(call) || isTurnedAway(call)) return "certain"
  // On a stream only its timing ties such an error to this request.
  if (answer.http === undefined && answer.bare === true) return "provisional"
  return needsControl(call) && isRefusedAlike(call) ? "provisional" : undefined
}

/** Whether a legacy server's error proves that a tool did not run, provided that it is listed as running only as a task. */
export const mayNeedLegacyTask = ({ code }: ErrorObject): boolean => code === Code.MethodNotFound

/** Whether a modern server's error proves that a tool did not run: it cannot be served without the tasks extension. */
export const needsModernTask = ({ code, data }: ErrorObject): boolean => {
  const needed = fieldsOf(fieldsOf(data).requiredCapabilities)
  const isAlone = Object.keys(needed).length === 1 && Object.keys(fieldsOf(needed.extensions)).length === 1
  return code === Code.MissingCapability && isAlone && Tasks.hasExtension(needed)
}

const lists: ReadonlyMap<string, string> = new Map(
  ["tools", "prompts", "resources"].map((family) => [family, `${family}/list`])
)

/** The method of a call's control. A server that serves the call has reason to serve this too. */
export const controlOf = ({ method, era, inSession }: Omit<Event, "answer">): string =>
  (inSession ? "ping" : lists.get(method.split("/", 1).join())) ?? (era === "legacy" ? "ping" : "server/discover")
