/**
 * The route of modern clients. A modern server gets their requests as they are, on one connection. For a legacy server
 * the bridge holds their calls and brings them its questions, in a pool of connections for each set of capabilities.
 *
 * A stream has one client, whose pool is one connection. Its calls take turns only so that each gets its own question.
 */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Semaphore from "effect/Semaphore"
import { resourceUpdated } from "../protocol/Changes.ts"
import { quote } from "../protocol/Envelope.ts"
import { RpcError } from "../protocol/Errors.ts"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import { nameOf } from "../protocol/Headers.ts"
import { askingMethods, type Question, roundKeys } from "../protocol/Rounds.ts"
import { omit } from "../protocol/translate/Edit.ts"
import * as Mend from "../protocol/translate/Mend.ts"
import { canonical } from "../runtime/Seal.ts"
import * as ToolIndex from "../runtime/ToolIndex.ts"
import type { Job } from "../server/Backend.ts"
import { type Call, relay } from "./Call.ts"
import { failure } from "./Failures.ts"
import * as HeldCalls from "./HeldCalls.ts"
import * as Lanes from "./Lanes.ts"
import type { Ground, Route } from "./Route.ts"

type Result = Effect.Effect<JsonRpc.JsonObject, RpcError>
type Lane = Lanes.Lane

export interface Options {
  readonly size: number
  readonly inputTimeout: Duration.Input
  readonly full: RpcError
}

/** How long after a cancellation a log may still be the cancelled call's. */
const echoMs = 60_000

/** How long a call waits for a round trip, in which the server can ask for new roots before the call reaches it. */
const rootsMs = 5000

/** How long a question waits for a round trip, in which those that were sent with it arrive. */
const togetherMs = 100

/** A server that keeps inventing tools must not grow the set of those that ask for roots for ever. */
const rootedNames = 1000

const isChange = (method: string): boolean => method === resourceUpdated || method.endsWith("/list_changed")

const targetOf = ({ job: { request } }: Call): string => `${request.method} ${nameOf(request.method, request.params)}`

export const make = (ground: Ground, { size, inputTimeout, full }: Options): Route => {
  const { frontend, sender, fork, listing } = ground
  const capabilities = Mend.capabilities(sender.peer.capabilities)
  const alone = sender.connection !== undefined
  const answersQuestions = ["elicitation", "sampling", "roots"].some((name) => capabilities[name] !== undefined)
  const turn = Semaphore.makeUnsafe(1)
  const held = HeldCalls.make({ fork, limits: frontend.limits, timeout: inputTimeout })
  /** The tools, prompts and resources for which the server has asked for roots. */
  const rooted = new Set<string>()
  let isAlwaysRooted = false

  const asked = (lane: Lane, question: Question, known: Call | undefined): Result => {
    const call = known?.ask === undefined ? lane.asker : known
    const isRoots = question.method === "roots/list" && capabilities.roots !== undefined
    if (isRoots && call !== undefined && !alone && rooted.size < rootedNames) rooted.add(targetOf(call))
    else isAlwaysRooted ||= isRoots
    if (isRoots && lane.roots !== undefined) return Effect.succeed(lane.roots)
    if (call?.ask === undefined) {
      return failure(`No call is in progress during which a client could be asked ${quote(question.method)}.`)
    }
    return Effect.tap(call.ask(question), (answer) => Effect.sync(() => isRoots && (lane.roots = answer)))
  }

  /** A notification names no call either, so it is passed on only when there is just one that it can be for. */
  const ownerOn = ({ upstream, asker }: Lane): Call | undefined => {
    if (alone) return asker ?? [...upstream.calls].findLast(({ job }) => job.sender.logLevel) ?? [...upstream.calls][0]
    return upstream.calls.size === 1 && (upstream.abandonedMsAgo() ?? echoMs) >= echoMs
      ? [...upstream.calls][0]
      : undefined
  }

  const lanes = Lanes.make(ground, {
    size,
    full,
    alone,
    offer: (lane) => ({
      info: alone ? sender.peer.clientInfo : undefined,
      // A modern client cannot run a task for its server.
      capabilities: {
        ...omit(capabilities, ["tasks"]),
        ...(capabilities.roots !== undefined && { roots: { listChanged: true } })
      },
      ask: (question, call) => asked(lane(), question, call),
      tell: (notification) => {
        const call = isChange(notification.method) ? undefined : ownerOn(lane())
        return call === undefined ? Effect.void : relay(call, notification)
      }
    })
  })

  const roundTrip = ({ upstream }: Lane, ms: number): Effect.Effect<unknown> =>
    Effect.suspend(() => Effect.timeoutOption(Fiber.await(fork(Effect.timeout(upstream.request("ping"), rootsMs))), ms))

  /** A legacy server asks for roots when it likes and keeps them. Where it has asked before, a call brings its own. */
  const rootsOf = (call: HeldCalls.HeldCall): Effect.Effect<Lane["roots"], RpcError> =>
    isAlwaysRooted || rooted.has(targetOf(call)) || lanes.allKnowRoots()
      ? call.ask({ method: "roots/list" })
      : Effect.undefined

  const run = Effect.fnUntraced(function* (
    lane: Lane,
    call: HeldCalls.HeldCall,
    params: JsonRpc.JsonObject,
    roots: Lane["roots"]
  ) {
    call.settle = roundTrip(lane, togetherMs)
    if (roots !== undefined && !Lanes.sameRoots(lane, roots)) {
      lane.roots = roots
      yield* lane.upstream.notify(JsonRpc.notification("notifications/roots/list_changed"))
      yield* roundTrip(lane, rootsMs)
    }
    return yield* lane.upstream.forward(call, params)
  })

  const planFor = (params: JsonRpc.JsonObject): HeldCalls.Plan => {
    if (!alone) {
      return {
        work: Effect.fnUntraced(function* (call) {
          const roots = yield* rootsOf(call)
          return yield* run(yield* lanes.take(call, roots), call, params, roots)
        }, Effect.scoped)
      }
    }
    const lane = lanes.first()
    const leave = (call: Call): Effect.Effect<void> =>
      Effect.sync(() => {
        if (lane.asker === call) lane.asker = undefined
      })
    return {
      work: (call) =>
        Effect.ensuring(
          Effect.flatMap(rootsOf(call), (roots) => run(lane, call, params, roots)),
          leave(call)
        ),
      // The turn is the round's, so that a question which the user dismisses does not hold up the next call.
      round: (call, round) =>
        turn.withPermit(
          Effect.suspend(() => {
            lane.asker = call
            return Effect.tap(round, ({ resultType }) => (resultType === "input_required" ? Effect.void : leave(call)))
          })
        )
    }
  }

  const checkHeaders = ({ request, headers, sender: { revision } }: Job): Effect.Effect<void, RpcError> =>
    request.method !== "tools/call" || headers === undefined || revision.era === "legacy"
      ? Effect.void
      : Effect.flatMap(listing.fresh, (index) => {
          const fault = ToolIndex.mismatch(index, request.params, headers)
          return fault === undefined ? Effect.void : new RpcError(fault)
        })

  const forward = (job: Job, params: JsonRpc.JsonObject): Result =>
    lanes.beside((upstream) => upstream.forward({ job }, params))

  const call: Route["call"] = Effect.fnUntraced(function* (job, params) {
    const { method } = job.request
    if (job.sender.revision.era === "legacy" || !askingMethods.includes(method)) return yield* forward(job, params)
    const resumed = held.resume(job, params)
    if (resumed !== undefined) return yield* Effect.andThen(checkHeaders(job), resumed)
    const { pair, info } = yield* lanes.first().upstream.described
    yield* checkHeaders(job)
    if (pair.server.era === "modern") return yield* forward(job, params)
    if (params.requestState !== undefined) return yield* HeldCalls.gone
    const own = omit(params, roundKeys)
    return yield* answersQuestions ? held.begin(job, planFor(own), info) : forward(job, own)
  })

  return {
    first: () => lanes.first().upstream,
    call,
    watch: lanes.watch,
    isAwaited: () => lanes.isWatched() || held.size() > 0,

    describe: Effect.fnUntraced(function* (job) {
      const described = yield* lanes.first().upstream.described
      // A modern server may describe itself by what it is offered, and has been probed with another client's offer.
      const isOwn =
        described.pair.server.era === "legacy" || canonical(job.sender.peer.capabilities) === canonical(capabilities)
      return isOwn ? described : { ...described, description: yield* forward(job, job.request.params ?? {}) }
    }),

    notify: (notification) =>
      notification.method === "notifications/initialized"
        ? Effect.void
        : lanes.beside((upstream) => upstream.notify(notification))
  }
}
