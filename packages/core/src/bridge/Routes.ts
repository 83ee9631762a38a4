/** Which route a message takes, and the bound on the connections of all routes together. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import type { Observer } from "../protocol/Activity.ts"
import { RpcError } from "../protocol/Errors.ts"
import { Code, type Notification } from "../protocol/JsonRpc.ts"
import type { Era } from "../protocol/Revision.ts"
import * as Verbatim from "../protocol/Verbatim.ts"
import * as Weight from "../protocol/Weight.ts"
import type { Fork } from "../runtime/Background.ts"
import { canonical } from "../runtime/Seal.ts"
import type { Frontend, Job, Sender } from "../server/Backend.ts"
import { refusal } from "./Failures.ts"
import * as Listing from "./Listing.ts"
import * as LiveTasks from "./LiveTasks.ts"
import * as PoolRoute from "./PoolRoute.ts"
import type { Ground, Route } from "./Route.ts"
import * as SessionRoute from "./SessionRoute.ts"
import * as Upstream from "./Upstream.ts"

export interface Routes {
  /** Finds or opens a sender's route, and keeps it open meanwhile. */
  readonly use: <A, R>(
    sender: Sender,
    use: (route: Route) => Effect.Effect<A, RpcError, R>
  ) => Effect.Effect<A, RpcError, R>
  /** The server's description of itself, for a probe or for the handshake that starts a session. */
  readonly describe: (job: Job) => Effect.Effect<Upstream.Described, RpcError>
  readonly notify: (sender: Sender, notification: Notification) => Effect.Effect<void, RpcError>
  /** Closes the routes of a session or a stream. */
  readonly end: (owner: string) => Effect.Effect<void>
}

export interface Options extends Pick<Upstream.Place, "connect" | "clock" | "fork" | "timeout"> {
  /** Each connection may take seconds to close, and none need wait for another, so it should close them in parallel. */
  readonly scope: Scope.Scope
  readonly connections: number
  readonly pool: number
  readonly inputTimeout: Duration.Input
  readonly observer: Observer | undefined
}

interface Entry {
  readonly key: string
  readonly sender: Sender
  readonly scope: Scope.Closeable
  readonly upstreams: Set<Upstream.Upstream>
  readonly tasks: LiveTasks.LiveTasks
  route?: Route
  /** Whether it has done more than answer probes. */
  worked: boolean
  users: number
  usedAt: number
}

const heavyIdleMs = 2000

const keyOf = ({ peer, connection }: Sender): string =>
  peer.session ?? canonical([peer.era, connection, peer.caller, peer.capabilities])

export const make = (frontend: Frontend, options: Options): Routes => {
  const { clock, fork, timeout } = options
  const { limits } = frontend
  const entries = new Map<string, Entry>()
  const open = new Set<Upstream.Upstream>()
  const full = refusal({
    code: Code.InternalError,
    message: `One more connection to the server exceeds the bridge's connections limit of ${options.connections}.`
  })

  const close = (entry: Entry | undefined): Effect.Effect<void> => {
    if (entry === undefined || entries.get(entry.key) !== entry) return Effect.void
    entries.delete(entry.key)
    return Fiber.join(fork(Effect.uninterruptible(Scope.close(entry.scope, Exit.void))))
  }

  const isUnused = ({ users, route, tasks }: Entry): boolean =>
    users === 0 && route?.isAwaited() === false && !tasks.any()

  const isIdle = (entry: Entry): boolean => entry.sender.connection === undefined && isUnused(entry)

  const idlest = (other: Entry | undefined): Entry | undefined =>
    [...entries.values()].filter((entry) => entry !== other && isIdle(entry)).sort((a, b) => a.usedAt - b.usedAt)[0]

  const hasRoom = (entry?: Entry): boolean => open.size < options.connections || idlest(entry) !== undefined

  /** Many clients leave without ending their session. One that does come back is told to start a new one. */
  const evict = (entry: Entry | undefined): Effect.Effect<void> => {
    for (const upstream of entry?.upstreams ?? []) open.delete(upstream)
    const session = entry?.sender.peer.session
    return Effect.andThen(session === undefined ? Effect.void : frontend.session(session).drop, close(entry))
  }

  const connectIn =
    (
      entry: Entry,
      place: Pick<Upstream.Place, "scope" | "fork" | "listing">,
      cleared: Effect.Effect<void>
    ): Ground["connect"] =>
    (offer, replaced) => {
      if (replaced !== undefined) open.delete(replaced)
      const before = replaced?.close ?? (open.size < options.connections ? Effect.void : evict(idlest(entry)))
      const forget = Effect.sync(() => [open, entry.upstreams].forEach((set) => set.delete(upstream)))
      const ready = Effect.all([Effect.addFinalizer(() => forget), cleared, before])
      const upstream = Upstream.make(offer, {
        ...place,
        scope: Scope.forkUnsafe(place.scope),
        connect: (settings) => Effect.andThen(ready, options.connect(settings)),
        detach: fork,
        clock,
        limits,
        timeout,
        sender: entry.sender,
        tasks: entry.tasks
      })
      open.add(upstream)
      entry.upstreams.add(upstream)
      return upstream
    }

  const expire = Effect.fnUntraced(function* (entry: Entry, idleMs: number) {
    for (let left = idleMs; left > 0;) {
      yield* Effect.sleep(left)
      left = isUnused(entry) ? entry.usedAt + idleMs - clock.currentTimeMillisUnsafe() : idleMs
    }
    fork(close(entry))
  })

  /** A session on HTTP expires in its store, which knows nothing of its tasks. */
  const keepForTasks = ({ tasks }: Entry, session: string): Effect.Effect<never> => {
    const keep = Effect.suspend(() => (tasks.any() ? frontend.session(session).keep : Effect.void))
    return Effect.forever(Effect.delay(keep, limits.sessionIdleMs / 2))
  }

  const onStreamOf = ({ connection }: Sender): ReadonlyArray<Entry> =>
    connection === undefined ? [] : [...entries.values()].filter(({ sender }) => sender.connection === connection)

  /** A host may probe and then go on in another way. Its server may hold a lock or a port, so one copy makes way. */
  const clearProbes = (sender: Sender): Effect.Effect<void> => {
    const isLeft = ({ worked, users }: Entry): boolean => !worked && (users === 0 || sender.peer.session !== undefined)
    return Effect.all(onStreamOf(sender).filter(isLeft).map(evict), { discard: true })
  }

  const add = (key: string, first: Sender): Entry | RpcError => {
    const cleared = clearProbes(first)
    if (!hasRoom()) return full
    // The route outlives the message that opened it. It keeps what its client offers as a key, a value and a handshake.
    const { capabilities, clientInfo } = first.peer
    const weight = 3 * Weight.ofKept([capabilities, clientInfo])
    const release = frontend.hold(first, weight)
    if (typeof release !== "function") return refusal(release)
    const sender = {
      ...first,
      peer: { ...first.peer, claims: undefined, ...Verbatim.detached({ capabilities, clientInfo }) }
    }
    const scope = Scope.forkUnsafe(options.scope)
    fork(Scope.addFinalizer(scope, Effect.sync(release)))
    const tasks = LiveTasks.make(clock)
    const entry: Entry = { key, sender, scope, tasks, upstreams: new Set(), worked: false, users: 0, usedAt: 0 }
    const connections = Scope.forkUnsafe(scope, "parallel")
    const own: Fork = (effect) => Fiber.runIn(fork(effect), scope)
    const listing = Listing.make((params) => route.first().request("tools/list", params), own, clock)
    const connect = connectIn(entry, { scope: connections, fork: own, listing }, cleared)
    const ground = { frontend, sender, scope, fork: own, listing, hasRoom: () => hasRoom(entry), connect }
    const { session } = sender.peer
    entries.set(key, entry)
    const route: Route =
      session === undefined
        ? PoolRoute.make(ground, { size: options.pool, inputTimeout: options.inputTimeout, full })
        : SessionRoute.make(ground, frontend.session(session), options.observer)
    entry.route = route
    // A pool on HTTP closes when it has been idle, and a stream's routes end with it. One that is heavy goes sooner.
    if (session === undefined && weight > (limits.memoryBytes ?? Infinity) / 256) own(expire(entry, heavyIdleMs))
    else if (sender.connection === undefined)
      own(session === undefined ? expire(entry, limits.sessionIdleMs) : keepForTasks(entry, session))
    return entry
  }

  const enter = <A, R>(
    sender: Sender,
    use: (route: Route) => Effect.Effect<A, RpcError, R>,
    works: boolean,
    owner = sender
  ): Effect.Effect<A, RpcError, R> =>
    Effect.uninterruptibleMask((restore) => {
      const key = keyOf(owner)
      const entry = entries.get(key) ?? add(key, owner)
      if (entry instanceof RpcError) return Effect.fail(entry)
      if (entry.route === undefined) return Effect.fail(full)
      entry.worked ||= works
      entry.users++
      const { first } = entry.route
      // It is noted now as well, for a client that leaves while its request runs on.
      sender.serverVersion = first().revision()?.version
      return Effect.onExit(restore(use(entry.route)), () => {
        sender.serverVersion = first().revision()?.version
        entry.users--
        entry.usedAt = clock.currentTimeMillisUnsafe()
        return Effect.void
      })
    })

  /** The oldest route of a modern client's stream or caller. */
  const eldestOf = ({ peer, connection }: Sender): Entry | undefined => {
    if (peer.era === "legacy") return undefined
    for (const entry of entries.values()) {
      const { sender } = entry
      if (sender.peer.era === "modern" && sender.connection === connection && sender.peer.caller === peer.caller)
        return entry
    }
    return undefined
  }

  /**
   * A modern server is told the capabilities with each request, so it needs no connection for each set of them. It must
   * not have one either, since on stdio a task or a `requestState` is known only to the process that made it.
   */
  const use = <A, R>(
    sender: Sender,
    work: (route: Route) => Effect.Effect<A, RpcError, R>,
    works = true
  ): Effect.Effect<A, RpcError, R> =>
    Effect.suspend(() => {
      const eldest = eldestOf(sender)
      if (eldest === undefined) return enter(sender, work, works)
      const choose = (era: Era): Effect.Effect<A, RpcError, R> =>
        enter(sender, work, works, era === "modern" ? eldest.sender : sender)
      const era = eldest.route?.first().revision()?.era
      if (era !== undefined) return choose(era)
      const found = enter(eldest.sender, (route) => route.first().described, false)
      return Effect.flatMap(found, ({ pair }) => choose(pair.server.era))
    })

  return {
    use,

    describe: (job) => {
      const { session } = job.sender.peer
      const described = use(job.sender, (route) => route.describe(job), session !== undefined)
      if (session === undefined) return described
      // On a stream a client may initialize again, with other capabilities.
      return Effect.andThen(
        Effect.suspend(() => close(entries.get(session))),
        described
      )
    },

    notify: (sender, notification) =>
      Effect.suspend(() => {
        // A modern notification declares no capabilities, which on a stream is no reason to connect again.
        const isNew = sender.peer.session === undefined && !entries.has(keyOf(sender))
        const known = isNew ? onStreamOf(sender).at(-1) : undefined
        return use(known?.sender ?? sender, (route) => route.notify(notification))
      }),

    end: (owner) =>
      Effect.suspend(() => {
        const owned = [...entries.values()].filter(({ key, sender }) => key === owner || sender.connection === owner)
        return Effect.all(owned.map(close), { discard: true })
      })
  }
}
