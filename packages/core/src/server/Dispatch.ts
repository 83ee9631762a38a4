/** Has the backend answer an accepted request, and keeps up the stream of a modern subscription. */
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Predicate from "effect/Predicate"
import * as Acceptance from "../machines/server/Acceptance.ts"
import type { Refusal } from "../machines/server/Refusal.ts"
import * as Changes from "../protocol/Changes.ts"
import { Meta, withMeta } from "../protocol/Envelope.ts"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import { overLimit } from "../protocol/Limits.ts"
import * as Translate from "../protocol/translate/Translate.ts"
import * as Weight from "../protocol/Weight.ts"
import * as Outcome from "../runtime/Outcome.ts"
import type { Failure, Job, Tell } from "./Backend.ts"
import type { Claim } from "./Budget.ts"
import { OpenJob } from "./OpenJob.ts"
import { type Outgoing, refusalOf } from "./Outgoing.ts"
import type { State } from "./State.ts"
import { traced } from "./Tracing.ts"

/** A request as the router has accepted it. */
export interface Accepted extends Omit<Job, "notify" | "keep"> {
  /** The rule that accepted it. */
  readonly rule: string
  readonly group: string | undefined
  /** What the request holds, and then its response. */
  readonly claim: Claim
  /** A response up to this size is always held. */
  readonly overhead: number
}

const { Code } = JsonRpc

const refuse = (code: number, message: string, outcome?: "failed"): Effect.Effect<never, Failure> =>
  Effect.fail({ code, message, outcome })

const listen = Effect.fnUntraced(function* (state: State, job: Job, group: string | undefined) {
  const { request, sender, send } = job
  const requested = request.params?.notifications
  if (!Predicate.isObject(requested))
    return yield* refuse(Code.InvalidParams, `subscriptions/listen needs a "notifications" filter.`)
  if (send === undefined)
    return yield* refuse(Code.InvalidRequest, "subscriptions/listen needs a client that accepts text/event-stream.")
  const address = crypto.randomUUID()
  const joined = Latch.makeUnsafe()
  // Clients on HTTP may share the source of their changes.
  const offer = sender.connection === undefined ? state.subscribers.post : state.subscribers.tell
  const tell: Tell = (change) => Effect.andThen(joined.await, offer(change, address))
  const notifications = yield* state.backend.watch(job, requested, tell)
  const tagged = (params: JsonRpc.JsonObject | undefined): JsonRpc.JsonObject =>
    withMeta(params, { [Meta.subscriptionId]: request.id })
  const acknowledged = JsonRpc.notification("notifications/subscriptions/acknowledged", tagged({ notifications }))
  const end = yield* state.subscribers.serve({
    group,
    address,
    account: sender.account,
    send,
    greet: Effect.andThen(joined.open, () => send(state.codec.stringify(acknowledged))),
    select: (change, isAddressed) =>
      isAddressed || Changes.matches(notifications, change)
        ? JsonRpc.notification(change.method, tagged(Translate.params(change.method, change.params, sender.revision)))
        : undefined
  })
  // A result would tell the client that it has missed nothing.
  if (end !== "dismissed")
    return yield* refuse(Code.InternalError, overLimit("What this subscriber left unread", end, state.limits), "failed")
  return Translate.result(request.method, tagged(undefined), sender.revision, state.options.info)
}, Effect.scoped)

const instead = ({ request }: Accepted, refusal: Pick<Refusal, "status" | "error">): Outgoing => ({
  ...refusalOf(request.id, refusal),
  outcome: "failed"
})

const answer = (
  state: State,
  accepted: Accepted,
  status: number,
  response: JsonRpc.Response,
  outcome: Outgoing["outcome"]
): Outgoing => {
  const text = Outcome.attempt(response, state.limits, state.codec)
  if (typeof text !== "string") return instead(accepted, { status, error: text })
  const bytes = Weight.ofUnsent(text)
  const refusal = bytes > accepted.overhead ? accepted.claim.resize(bytes, "reply") : undefined
  return refusal === undefined
    ? { status, text, owed: true, outcome, code: response.error?.code }
    : instead(accepted, refusal)
}

const failed = (state: State, accepted: Accepted, { code, message, data, status, outcome }: Failure): Outgoing =>
  answer(
    state,
    accepted,
    status ?? (accepted.sender.revision.era === "modern" ? Acceptance.statusOf(code) : 200),
    JsonRpc.error(accepted.request.id, { code, message, data }),
    outcome ?? "refused"
  )

/** The response to a request, which is worked out in this fiber. */
export const respond = (
  state: State,
  accepted: Accepted,
  fiber: Fiber.Fiber<unknown, unknown>
): Effect.Effect<Outgoing> => {
  const job = new OpenJob(state, accepted, accepted.claim)
  const { id, method } = job.request
  const work = Effect.suspend(() =>
    method === "subscriptions/listen" ? listen(state, job, accepted.group) : state.backend.serve(job)
  )
  const succeeded = Effect.map(work, (body) => {
    job.send = undefined
    return answer(state, accepted, 200, JsonRpc.result(id, body), body.isError === true ? "tool_error" : "ok")
  })
  const answered = Effect.catchCause(succeeded, (cause) => {
    job.send = undefined
    const failure = cause.reasons.find((reason) => reason._tag === "Fail")?.error
    if (failure !== undefined) return Effect.succeed(failed(state, accepted, failure))
    return Effect.map(Outcome.errorOf(method, cause), (error) =>
      failed(state, accepted, { ...error, outcome: "failed" })
    )
  })
  return traced(answered, accepted, fiber.context)
}
