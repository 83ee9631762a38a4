/** Runs the call machine: sends one request, and sends it again only when the machine says that it did not run. */
import * as Effect from "effect/Effect"
import { identity } from "effect/Function"
import * as Latch from "effect/Latch"
import type { Answer } from "../machines/client/Answer.ts"
import * as Call from "../machines/client/Call.ts"
import type { Config } from "../machines/client/ClientConfig.ts"
import type { Failure } from "../machines/client/Failure.ts"
import type { Decision } from "../protocol/Decision.ts"
import { implementationOf, Meta, metaOf } from "../protocol/Envelope.ts"
import type { ClientError } from "../protocol/Errors.ts"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import type { Limits } from "../protocol/Limits.ts"
import * as Revision from "../protocol/Revision.ts"
import * as Translate from "../protocol/translate/Translate.ts"
import type { RequestOptions } from "./Api.ts"
import { errorOf } from "./Failures.ts"
import type { Lease, Link } from "./Link.ts"
import * as ToolHeaders from "./ToolHeaders.ts"
import type { RequestEncoder } from "./RequestEncoder.ts"
import type { Untimed } from "./Timeouts.ts"
import { encode, type Outgoing } from "./Channel.ts"

/** A request, which may depend on the lease that it goes out under. */
interface Plan {
  /** What to send. Undefined gives up without sending, as when a subscription finds itself in the other era. */
  readonly under: (
    lease: Lease
  ) => { readonly method: string; readonly params?: JsonRpc.JsonObject | undefined } | undefined
  readonly options?: RequestOptions | undefined
  /** Wraps each wait for a negotiation, which has its own deadline and its own account of what went wrong. */
  readonly untimed?: Untimed | undefined
  /** Marks a subscription, and gets the id of each attempt before it is sent. */
  readonly onId?: ((id: JsonRpc.Id) => void) | undefined
}

/** A result, undefined if the plan gave up, and the lease that it came under. */
interface Sent {
  readonly result: JsonRpc.JsonObject | undefined
  readonly lease: Lease
}

export type Caller = (lease: Lease, plan: Plan) => Effect.Effect<Sent, ClientError>

/** The pages of `tools/list` that are read in search of one tool's headers. */
const relistPages = 100

const doubted = { _tag: "Doubted" } as const

export const make = (config: Config, limits: Limits, encoder: RequestEncoder, link: Link): Caller => {
  const toolHeaders = ToolHeaders.make()

  const judge = (state: Call.State, method: string, lease: Lease, assumed: boolean, answer: Answer): Call.Step => {
    const { era, version } = lease.verdict
    return Call.step(config, state, {
      method,
      era,
      version,
      assumed,
      inSession: lease.terms.session !== undefined,
      answer
    })
  }

  /** Ends only if a probe shows that this request will get no answer. `checked` is closed while the probe is out. */
  const silence = Effect.fnUntraced(function* (method: string, lease: Lease, checked: Latch.Latch) {
    yield* Effect.sleep(config.probeTimeoutMs)
    const { command, decision } = judge(Call.initial, method, lease, true, { silence: true })
    if (command._tag !== "Wait" || !command.doubt || lease.heard) return yield* Effect.never
    link.drop(lease, doubted, decision)
    checked.closeUnsafe()
    const message = yield* Effect.match(link.lease, {
      onFailure: (error) => `it went unanswered, and a probe then failed. ${error.message}`,
      onSuccess: (found) => (found.silent ? "the server is legacy and ignores modern requests" : undefined)
    })
    if (message === undefined) return yield* Effect.andThen(checked.open, Effect.never)
    const answer: Answer = { fault: { kind: "network", message } }
    return { answer }
  })

  const attempt = (lease: Lease, outgoing: Outgoing): Effect.Effect<{ readonly answer: Answer }> => {
    if (!lease.verdict.assumed || lease.channel.kind !== "stream") return lease.channel.call(outgoing)
    // A probe that fails closes the stream, and its reason says more than that.
    const checked = Latch.makeUnsafe(true)
    const call = Effect.tap(lease.channel.call(outgoing), ({ answer }) => (answer.fault ? checked.await : Effect.void))
    return Effect.raceFirst(call, silence(outgoing.message.method, lease, checked))
  }

  const relist = Effect.fnUntraced(function* (lease: Lease, params: JsonRpc.JsonObject | undefined, untimed: Untimed) {
    let cursor: unknown
    for (let page = 0; page < relistPages; page++) {
      const { result } = yield* send(lease, { untimed, under: () => ({ method: "tools/list", params: { cursor } }) })
      cursor = result?.nextCursor
      if (typeof cursor !== "string" || toolHeaders.forCall(params) !== undefined) return
    }
  })

  const send: Caller = Effect.fnUntraced(function* (first: Lease, plan: Plan) {
    const untimed: Untimed = plan.untimed ?? identity
    let lease = first
    let state = Call.initial
    for (;;) {
      const planned = plan.under(lease)
      if (planned === undefined) return { result: undefined, lease }
      const { method, params } = planned
      const { terms, verdict } = lease
      const fail = (failure: Failure, ...decisions: ReadonlyArray<Decision>): Effect.Effect<never, ClientError> => {
        const lifted =
          failure._tag === "RpcError" ? { ...failure, ...Translate.error(method, failure, Revision.newest) } : failure
        return Effect.fail(errorOf(lifted, [...lease.verdict.trace, ...decisions]))
      }
      const message = encoder.request(method, params, terms.revision)
      const text = encode(message, limits)
      if (typeof text !== "string") return yield* fail(text)
      const mirrors = verdict.era === "modern" && lease.channel.kind === "exchange"
      const headers = mirrors && method === "tools/call" ? toolHeaders.forCall(params) : undefined
      plan.onId?.(message.id)
      const purpose = plan.onId === undefined ? "call" : "subscription"
      const { answer } = yield* attempt(lease, { message, text, terms, purpose, headers, options: plan.options })
      lease.heard ||= answer.fault === undefined
      if (verdict.era === "modern") link.overhear(lease.channel, answer)
      const step = judge(state, method, lease, verdict.assumed, answer)
      const { command, decision } = step
      state = step.state
      switch (command._tag) {
        case "Deliver": {
          const result = answer.result as JsonRpc.JsonObject
          if (command.doubt) {
            yield* link.doubt(lease, decision)
            yield* Effect.logWarning(
              `The result of ${method} has no resultType, so the server may not speak ${verdict.version}.`
            )
          } else if (lease.anonymous) {
            lease.anonymous = false
            const serverInfo = implementationOf(metaOf(result)[Meta.serverInfo])
            lease.verdict = { ...verdict, assumed: false, serverInfo, trace: [...verdict.trace, decision] }
          }
          return { result: mirrors && method === "tools/list" ? yield* toolHeaders.learn(result) : result, lease }
        }
        case "Fail":
          if (command.doubt) yield* link.doubt(lease, decision)
          return yield* fail(command.failure, decision)
        case "Retry":
          yield* Effect.sleep(command.ms)
          lease = yield* untimed(link.lease)
          break
        case "Relist":
          yield* Effect.ignore(relist(lease, params, untimed))
          lease = yield* untimed(link.lease)
          break
        case "Renegotiate": {
          const { prior, unlessChanged } = command
          link.drop(lease, prior, decision)
          // Another call's guess is no check on this one's.
          lease = yield* Effect.catch(untimed(prior._tag === "Listed" ? link.lease : link.confirmed), (error) =>
            // A handler may have given the call's error, so a check that learnt nothing must not say that nothing ran.
            unlessChanged === undefined || error._tag === "VersionMismatch" ? error : fail(unlessChanged, decision)
          )
          if (unlessChanged !== undefined && lease.verdict.version === verdict.version)
            return yield* fail(unlessChanged)
          break
        }
        case "Wait":
          return yield* Effect.die("Only silence is waited out, and silence is no answer.")
      }
    }
  })
  return send
}
