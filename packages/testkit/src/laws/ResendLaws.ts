/** When a request may be sent again. */
import type { Run } from "../Simulation.ts"
import * as Spec from "../Spec.ts"
import type { Step } from "../transcript/Step.ts"
import * as Law from "./Law.ts"
import * as Wire from "./Wire.ts"

const { isCall, isModernRequest, nameOf, textOf, wireOf } = Wire

/** How often the link itself repeated a call. */
const copiesOf = (text: string, struck: Run["struck"]): number =>
  struck.filter(
    ({ fault, text: sent }) => fault._tag === "Duplicate" && fault.to === "server" && sent.includes(`"${text}"`)
  ).length

export const atMostOnce: Law.Law = Law.make("a request runs at most once", ({ calls, struck }) =>
  calls.map(({ text, runs }) =>
    runs === 0 ? undefined : runs > 1 + copiesOf(text, struck) && `${text} ran ${runs} times.`
  )
)

/** The errors whose meaning is that nothing ran, which a caller may take as leave to call again. */
export const nothingRan = ["ConnectionFailed", "Unauthorized", "VersionMismatch"]

export const ownsUp: Law.Law = Law.make("a request that ran is never said not to have", ({ calls, struck }) =>
  calls.map(({ text, runs, error }) =>
    error === undefined || runs <= copiesOf(text, struck)
      ? undefined
      : nothingRan.includes(error.tag) && `${text} ran, and got ${error.tag}.`
  )
)

/** The next copy of the request that an answer is for. */
const repeatOf = ({ sent, isBefore }: Wire.Wire, answer: Wire.Answer): Step | undefined =>
  sent.find(
    (step) =>
      isBefore(answer, step) && nameOf(step) === nameOf(answer.answers) && textOf(step) === textOf(answer.answers)
  )

/** Whether a handler may have written an answer. These statuses and codes have a meaning of their own. */
const mayBeHandlers = (answer: Wire.Answer): boolean =>
  answer.message?.error !== undefined &&
  !Wire.isBare(answer) &&
  !Spec.isModernError(answer.message) &&
  ![401, 403, 404, 408, 429].includes(answer.status ?? 0)

export const acceptsFailure: Law.Law = Law.make("never resends after a handler's error", (run) => {
  const wire = wireOf(run)
  const { answers, isBefore } = wire
  return answers.map((answer) => {
    const { answers: call, status, message } = answer
    if (!isCall(call) || !mayBeHandlers(answer)) return undefined
    // The specification has a client fall back when its opening is refused, so a guess may be sent again.
    const probed = answers.findLast(
      (it) => Wire.isProbe(it.answers) && isBefore(it, call) && Wire.isAlongside(call, it)
    )
    if (isModernRequest(call) && probed?.message?.result?.supportedVersions === undefined) return undefined
    const isAlike = (control: Wire.Answer): boolean =>
      !isCall(control.answers) &&
      isBefore(call, control.answers) &&
      control.status === status &&
      control.message?.error?.code === message?.error?.code
    if (answers.some(isAlike)) return undefined
    const resent = repeatOf(wire, answer) !== undefined
    return resent && `${String(textOf(call))} was sent again after ${Wire.describe(answer)} with its id.`
  })
})

/** A real timer can fire a moment early. */
const toleranceMs = 5

export const waits: Law.Law = Law.make("honours Retry-After", (run) => {
  const wire = wireOf(run)
  return wire.answers.map((answer) => {
    const askedMs = Spec.isTransient(answer.status) ? Number(answer.headers?.["retry-after"]) * 1000 : 0
    if (!(askedMs > 0)) return undefined
    const repeat = repeatOf(wire, answer)
    // A new call is the caller's choice, and needs a negotiation of its own.
    if (repeat === undefined || run.calls.some(({ startedAt }) => answer.at < startedAt && startedAt <= repeat.at)) {
      return false
    }
    const waitedMs = Math.round((repeat.at - answer.at) / (run.speed ?? 1))
    const early = waitedMs + toleranceMs < askedMs
    return early && `${nameOf(repeat)} was sent again after ${waitedMs} ms, though Retry-After asked for ${askedMs} ms.`
  })
})
