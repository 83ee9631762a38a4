/**
 * The connections that modern clients with the same capabilities share.
 *
 * A legacy server does not say which call a question belongs to. So a call that may be asked has a connection to
 * itself until it ends, and a question that arrives while nobody has the turn is refused. A connection is replaced
 * before the next turn if the last one may have left something behind: a call that still runs, or its roots.
 *
 * A stream has one client, whose pool is one connection. Its calls take turns only so that each gets its own question.
 */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { type Filter, resourceUpdated } from "../protocol/Changes.ts"
import { quote } from "../protocol/Envelope.ts"
import type { RpcError } from "../protocol/Errors.ts"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import type { Answers } from "../client/Api.ts"
import { askingMethods } from "../server/RequestContext.ts"
import { canonical } from "../server/Seal.ts"
import * as HeldCalls from "./HeldCalls.ts"
import type { Ground, Route } from "./Route.ts"
import * as Upstream from "./Upstream.ts"

type Result = Effect.Effect<JsonRpc.JsonObject, RpcError>

interface Lane {
  readonly upstream: Upstream.Upstream
  /** Waits until it has the subscriptions that were open when it was, or a call's own change could be missed. */
  watched: Effect.Effect<unknown>
  /** Whether a call has it to itself, or is about to. */
  taken: boolean
  /** How many others share it. It is `quiet` when none does. */
  sharers: number
  readonly quiet: Latch.Latch
  /** The call that gets its questions. */
  asker?: HeldCalls.HeldCall | undefined
  /** The roots that its server has been told, and may have kept. */
  roots?: JsonRpc.JsonObject | undefined
}

interface Watcher {
  readonly filter: Filter
  readonly tell: Upstream.Tell
  readonly scope: Scope.Scope
}

export interface Options {
  readonly size: number
  readonly inputTimeout: Duration.Input
  readonly full: RpcError
}

/** How long after a cancellation a log may still be the cancelled call's. */
const echoMs = 60_000

const isChange = (method: string): boolean => method === resourceUpdated || method.endsWith("/list_changed")

export const make = ({ state, sender, fork, hasRoom, connect }: Ground, options: Options): Route => {
  const { capabilities } = sender.peer
  const alone = sender.connection !== undefined
  const answersQuestions = ["elicitation", "sampling", "roots"].some((name) => capabilities[name] !== undefined)
  const turns = Semaphore.makeUnsafe(alone ? 1 : options.size)
  const held = HeldCalls.make(fork, state.limits, options.inputTimeout)
  const watchers = new Set<Watcher>()
  let wantsRoots = false
  /** For the calls that are asked nothing, while no lane is free for them. */
  let spare: Lane | undefined

  const watchOn = (upstream: Upstream.Upstream, { filter, tell, scope }: Watcher): Effect.Effect<void, RpcError> =>
    Scope.provide(upstream.watch(filter, tell), scope)

  const asked = (lane: Lane, method: string, params: JsonRpc.JsonObject): Result => {
    const isRoots = method === "roots/list" && capabilities.roots !== undefined
    wantsRoots ||= isRoots
    if (isRoots && lane.roots !== undefined) return Effect.succeed(lane.roots)
    if (lane.asker === undefined) {
      return Upstream.failure(`No call is in progress during which a client could be asked ${quote(method)}.`)
    }
    return Effect.tap(lane.asker.ask({ method, params }), (answer) =>
      Effect.sync(() => isRoots && (lane.roots = answer))
    )
  }

  /** A notification names no call either, so it is passed on only when there is just one that it can be for. */
  const ownerOn = ({ upstream, asker }: Lane): Upstream.Call | undefined => {
    if (alone) return asker ?? [...upstream.calls].findLast(({ context }) => context.logLevel) ?? [...upstream.calls][0]
    return upstream.calls.size === 1 && (upstream.abandonedMsAgo() ?? echoMs) >= echoMs
      ? [...upstream.calls][0]
      : undefined
  }

  const open = (replaced?: Lane): Lane => {
    const upstream = connect(
      {
        info: alone ? sender.peer.clientInfo : undefined,
        capabilities: { ...capabilities, ...(capabilities.roots !== undefined && { roots: { listChanged: true } }) },
        answers: { "*": (params, method) => asked(lane, method, params) },
        onNotification: (notification) => {
          const call = isChange(notification.method) ? undefined : ownerOn(lane)
          return call === undefined ? Effect.void : Upstream.relay(call, notification)
        }
      },
      replaced?.upstream
    )
    const lane: Lane = { upstream, watched: Effect.void, taken: false, sharers: 0, quiet: Latch.makeUnsafe(true) }
    lane.watched = Fiber.awaitAll([...watchers].map((watcher) => fork(watchOn(upstream, watcher))))
    return lane
  }

  const lanes: [Lane, ...Array<Lane>] = [open()]

  /** Runs something that is asked nothing. It never waits for a turn, and never runs beside another client's. */
  const beside = <A>(use: (upstream: Upstream.Upstream) => Effect.Effect<A, RpcError>): Effect.Effect<A, RpcError> =>
    Effect.uninterruptibleMask((restore) => {
      const free = alone ? lanes[0] : lanes.find(({ taken, roots }) => !taken && roots === undefined)
      const lane = free ?? (spare ??= hasRoom() ? open() : undefined)
      if (lane === undefined) return Effect.fail(options.full)
      if (lane.sharers++ === 0) lane.quiet.closeUnsafe()
      return Effect.onExit(restore(use(lane.upstream)), () => {
        if (--lane.sharers === 0) lane.quiet.openUnsafe()
        return Effect.void
      })
    })

  const sameRoots = (lane: Lane, roots: Lane["roots"]): boolean => canonical(lane.roots) === canonical(roots)

  /** A legacy server asks for roots when it likes and keeps them. Once it has asked, each call brings its own. */
  const rootsOf = (call: HeldCalls.HeldCall): Effect.Effect<Lane["roots"], RpcError> =>
    Effect.suspend(() => (wantsRoots ? call.ask({ method: "roots/list" }) : Effect.undefined))

  const run = Effect.fnUntraced(function* (
    lane: Lane,
    call: HeldCalls.HeldCall,
    params: JsonRpc.JsonObject,
    roots: Lane["roots"]
  ) {
    if (roots !== undefined && !sameRoots(lane, roots)) {
      lane.roots = roots
      yield* lane.upstream.notify(JsonRpc.notification("notifications/roots/list_changed"))
      // One round trip, in which the server can ask again before the call reaches it.
      yield* lane.upstream.ping
    }
    return yield* lane.upstream.forward(call, params)
  })

  const leave = (lane: Lane, call: HeldCalls.HeldCall): Effect.Effect<void> =>
    Effect.sync(() => {
      if (lane.asker === call) lane.asker = undefined
    })

  const inOwnLane = Effect.fnUntraced(function* (
    call: HeldCalls.HeldCall,
    params: JsonRpc.JsonObject,
    roots: Lane["roots"]
  ) {
    const isClean = ({ upstream }: Lane): boolean => upstream.abandonedMsAgo() === undefined
    const fits = (lane: Lane): boolean => isClean(lane) && (lane.roots === undefined || sameRoots(lane, roots))
    const choose = (): Lane | undefined => {
      const free = lanes.filter(({ taken }) => !taken)
      const best = free.find(fits) ?? free.find((lane) => !isClean(lane))
      if (best !== undefined) return best
      if (lanes.length >= options.size || !hasRoom()) return free[0]
      lanes.push(open())
      return lanes.at(-1)
    }
    let lane: Lane | undefined
    yield* Effect.addFinalizer(() => Effect.sync(() => lane && Object.assign(lane, { taken: false, asker: undefined })))
    lane = choose()
    if (lane === undefined) return yield* options.full
    lane.taken = true
    yield* lane.quiet.await
    if (!fits(lane)) {
      const at = lanes.indexOf(lane)
      lane = lanes[at] = open(lane)
      lane.taken = true
    }
    lane.asker = call
    yield* lane.watched
    return yield* run(lane, call, params, roots)
  }, Effect.scoped)

  const planFor = (params: JsonRpc.JsonObject): Effect.Effect<HeldCalls.Plan, RpcError> =>
    Effect.map(lanes[0].upstream.verdict, ({ era }): HeldCalls.Plan => {
      if (era === "modern") {
        // Its questions come in the reply to their own call, so nobody takes turns.
        return {
          work: (call) => {
            const answers: Answers = { "*": (params, method) => call.ask({ method, params }) }
            return beside((upstream) => upstream.forward(Object.assign(call, { answers }), params))
          }
        }
      }
      if (!alone) {
        return {
          work: (call) => Effect.flatMap(rootsOf(call), (roots) => turns.withPermit(inOwnLane(call, params, roots)))
        }
      }
      // The turn is the round's, so that a question which the user dismisses does not hold up the next call.
      const [lane] = lanes
      return {
        work: (call) =>
          Effect.ensuring(
            Effect.flatMap(rootsOf(call), (roots) => run(lane, call, params, roots)),
            leave(lane, call)
          ),
        round: (call, round) =>
          turns.withPermit(
            Effect.suspend(() => {
              lane.asker = call
              return Effect.tap(round, () => leave(lane, call))
            })
          )
      }
    })

  return {
    verdict: Effect.suspend(() => lanes[0].upstream.verdict),

    call: (params, context) =>
      // A later round must find its call again, whatever capabilities it declares.
      Effect.flatMap(
        context.once("held", Effect.succeed(answersQuestions && askingMethods.includes(context.method))),
        (isHeld) =>
          isHeld
            ? held.serve(
                context,
                Effect.suspend(() => planFor(params))
              )
            : beside((upstream) => upstream.forward({ context }, params))
      ),

    notify: (notification) =>
      notification.method === "notifications/initialized"
        ? Effect.void
        : beside((upstream) => upstream.notify(notification)),

    // A change happens in whichever connection ran the call, so each of them is watched.
    watch: Effect.fnUntraced(function* (filter, tell) {
      const watcher = { filter, tell, scope: yield* Effect.scope }
      yield* Effect.addFinalizer(() => Effect.sync(() => watchers.delete(watcher)))
      watchers.add(watcher)
      yield* Effect.forEach(spare === undefined ? [...lanes] : [...lanes, spare], ({ upstream }) =>
        watchOn(upstream, watcher)
      )
    }),

    isAwaited: () => watchers.size > 0 || held.size() > 0
  }
}
