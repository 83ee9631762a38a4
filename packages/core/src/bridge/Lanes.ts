/**
 * The connections of a pool, and who has which.
 *
 * A legacy server does not say which call a question belongs to. So a call that may be asked has a connection to
 * itself until it ends, and a question that arrives while nobody has the turn is refused. A connection is replaced
 * before the next turn if the last one may have left something behind: a call that still runs, or its roots.
 */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Option from "effect/Option"
import * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import type { Filter } from "../protocol/Changes.ts"
import type { RpcError } from "../protocol/Errors.ts"
import type { JsonObject } from "../protocol/JsonRpc.ts"
import { canonical } from "../runtime/Seal.ts"
import type { HeldCall } from "./HeldCalls.ts"
import type { Ground, Route } from "./Route.ts"
import type { Offer, Upstream } from "./Upstream.ts"

export interface Lane {
  readonly upstream: Upstream
  /** Waits until it has the subscriptions that were open when it was, or a call's own change could be missed. */
  watched: Effect.Effect<unknown>
  /** Whether a call has it to itself, or is about to. */
  taken: boolean
  /** How many others share it. It is `quiet` when none does. */
  sharers: number
  readonly quiet: Latch.Latch
  /** Set when a call has waited for it to be quiet in vain, until it is. */
  stuck?: boolean
  /** The call that gets its questions. */
  asker?: HeldCall | undefined
  /** The roots that its server has been told, and may have kept. */
  roots?: JsonObject | undefined
}

export interface Lanes {
  readonly first: () => Lane
  /** Runs something that is asked nothing. It never waits for a turn, and never runs beside another client's. */
  readonly beside: <A>(use: (upstream: Upstream) => Effect.Effect<A, RpcError>) => Effect.Effect<A, RpcError>
  /** Waits for a call's turn, and gives it a lane to itself until the scope closes. */
  readonly take: (call: HeldCall, roots: Lane["roots"]) => Effect.Effect<Lane, RpcError, Scope.Scope>
  /** Whether a call that brings no roots would have to replace a connection that has been told some. */
  readonly allKnowRoots: () => boolean
  readonly watch: Route["watch"]
  readonly isWatched: () => boolean
}

export interface Options {
  readonly size: number
  readonly full: RpcError
  /** Whether there is one client, whose calls all go to the first lane. */
  readonly alone: boolean
  readonly offer: (lane: () => Lane) => Offer
}

/** How long a call waits for the other requests on a lane before it looks for another lane. */
const patienceMs = 2000

export const sameRoots = (lane: Lane, roots: Lane["roots"]): boolean => canonical(lane.roots) === canonical(roots)

export const make = ({ fork, hasRoom, connect }: Ground, { size, full, alone, offer }: Options): Lanes => {
  const turns = Semaphore.makeUnsafe(size)
  const watchers = new Set<(upstream: Upstream) => Effect.Effect<Filter, RpcError>>()
  /** The calls that have given up their turn and kept their lane. */
  let aside = 0
  /** For the calls that are asked nothing, while no lane is free for them. */
  let spare: Lane | undefined

  const open = (replaced?: Lane): Lane => {
    const upstream = connect(
      offer(() => lane),
      replaced?.upstream
    )
    const lane: Lane = { upstream, watched: Effect.void, taken: false, sharers: 0, quiet: Latch.makeUnsafe(true) }
    lane.watched = Fiber.awaitAll([...watchers].map((watcher) => fork(watcher(upstream))))
    return lane
  }

  const lanes: [Lane, ...Array<Lane>] = [open()]

  const mayGrow = (): boolean => lanes.length < size + aside && hasRoom()
  const isClean = ({ upstream }: Lane): boolean => upstream.abandonedMsAgo() === undefined
  const fits = (lane: Lane, roots: Lane["roots"]): boolean =>
    isClean(lane) && (lane.roots === undefined || sameRoots(lane, roots))

  const choose = (roots: Lane["roots"]): Lane | undefined => {
    const free = lanes.filter(({ taken }) => !taken)
    const ready = free.filter(({ stuck }) => !stuck)
    const best = ready.find((lane) => fits(lane, roots)) ?? ready.find((lane) => !isClean(lane))
    if (best !== undefined) return best
    if (!mayGrow()) return ready[0] ?? free[0]
    lanes.push(open())
    return lanes.at(-1)
  }

  /** A question that a user leaves unanswered must not hold up other users, unless one connection is all there may be. */
  const inTurn = Effect.fnUntraced(function* (call: HeldCall) {
    let isAside = false
    yield* Effect.acquireRelease(turns.take(1), () => (isAside ? Effect.void : turns.release(1)), {
      interruptible: true
    })
    yield* Effect.addFinalizer(() => Effect.sync(() => (aside -= Number(isAside))))
    const stepAside = Effect.suspend(() => {
      isAside = size > 1 && hasRoom()
      aside += Number(isAside)
      return isAside ? turns.release(1) : Effect.void
    })
    yield* Effect.forkScoped(Effect.andThen(call.lingers, Effect.uninterruptible(stepAside)))
    return (): boolean => isAside
  })

  const take: Lanes["take"] = Effect.fnUntraced(function* (call, roots) {
    const isAside = yield* inTurn(call)
    let lane: Lane | undefined
    yield* Effect.addFinalizer(() =>
      Effect.sync(() => {
        if (lane === undefined) return
        Object.assign(lane, { taken: false, asker: undefined })
        if (!isAside() || lanes.length < size + aside) return
        lanes.splice(lanes.indexOf(lane), 1)
        fork(lane.upstream.close)
      })
    )
    for (;;) {
      lane = choose(roots)
      if (lane === undefined) return yield* full
      lane.taken = true
      if (lane.sharers === 0 || Option.isSome(yield* Effect.timeoutOption(lane.quiet.await, patienceMs))) break
      Object.assign(lane, { taken: false, stuck: lane.sharers > 0 })
    }
    if (!fits(lane, roots)) {
      const at = lanes.indexOf(lane)
      lane = lanes[at] = open(lane)
      lane.taken = true
    }
    lane.asker = call
    yield* lane.watched
    return lane
  })

  return {
    first: () => lanes[0],
    take,
    allKnowRoots: () => !mayGrow() && lanes.every(({ roots }) => roots !== undefined),
    isWatched: () => watchers.size > 0,

    beside: (use) =>
      Effect.uninterruptibleMask((restore) => {
        const free = alone ? lanes[0] : lanes.find(({ taken, roots }) => !taken && roots === undefined)
        const lane = free ?? (spare ??= hasRoom() ? open() : undefined)
        if (lane === undefined) return Effect.fail(full)
        if (lane.sharers++ === 0) lane.quiet.closeUnsafe()
        return Effect.onExit(restore(use(lane.upstream)), () => {
          if (--lane.sharers > 0) return Effect.void
          lane.stuck = false
          return Effect.asVoid(lane.quiet.open)
        })
      }),

    // A change happens in whichever connection ran the call, so each of them is watched.
    watch: Effect.fnUntraced(function* (filter, tell, job) {
      const scope = yield* Effect.scope
      const watcher = (upstream: Upstream): Effect.Effect<Filter, RpcError> =>
        Scope.provide(upstream.watch(filter, tell, job), scope)
      yield* Effect.addFinalizer(() => Effect.sync(() => watchers.delete(watcher)))
      watchers.add(watcher)
      const all = spare === undefined ? [...lanes] : [...lanes, spare]
      const [honoured = {}] = yield* Effect.forEach(all, ({ upstream }) => watcher(upstream))
      return honoured
    })
  }
}
