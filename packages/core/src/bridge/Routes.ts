/** Which route a message takes, and the bound on the connections of all routes together. */
import * as Clock from "effect/Clock"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import type { RpcError } from "../protocol/Errors.ts"
import type { Notification } from "../protocol/JsonRpc.ts"
import * as Background from "../runtime/Background.ts"
import type { Client, Options as ClientOptions, Verdict } from "../client/Api.ts"
import type { State } from "../server/State.ts"
import type { Sender } from "../server/RequestContext.ts"
import { canonical } from "../server/Seal.ts"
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
  readonly describe: (sender: Sender) => Effect.Effect<Verdict, RpcError>
  readonly notify: (sender: Sender, notification: Notification) => Effect.Effect<void, RpcError>
  /** Closes the routes of a session or a stream. */
  readonly end: (owner: string) => Effect.Effect<void>
}

export interface Options {
  readonly client: (options: ClientOptions) => Effect.Effect<Client, never, Scope.Scope>
  readonly connections: number
  readonly pool: number
  readonly inputTimeout: Duration.Input
  /** The bound on one call. */
  readonly timeout: Duration.Input
}

interface Entry {
  readonly key: string
  readonly sender: Sender
  readonly scope: Scope.Closeable
  readonly upstreams: Set<Upstream.Upstream>
  route?: Route
  /** Whether it has done more than answer probes. */
  worked: boolean
  users: number
  usedAt: number
}

const keyOf = ({ peer, connection }: Sender): string =>
  peer.session ?? canonical([connection, peer.caller, peer.capabilities])

export const make = Effect.fnUntraced(function* (state: State, options: Options) {
  const clock = yield* Clock.Clock
  // Each connection may take seconds to close, and none need wait for another.
  const all = yield* Scope.fork(yield* Effect.scope, "parallel")
  const fork = yield* Background.make()
  const entries = new Map<string, Entry>()
  const open = new Set<Upstream.Upstream>()
  const full = Upstream.failure(
    `One more connection to the server exceeds the bridge's connections limit of ${options.connections}.`
  )

  const close = (entry: Entry | undefined): Effect.Effect<void> => {
    if (entry === undefined || entries.get(entry.key) !== entry) return Effect.void
    entries.delete(entry.key)
    return Fiber.join(fork(Effect.uninterruptible(Scope.close(entry.scope, Exit.void))))
  }

  const isIdle = ({ users, route, sender }: Entry): boolean =>
    users === 0 && sender.connection === undefined && route?.isAwaited() === false

  const idlest = (other: Entry | undefined): Entry | undefined =>
    [...entries.values()].filter((entry) => entry !== other && isIdle(entry)).sort((a, b) => a.usedAt - b.usedAt)[0]

  const hasRoom = (entry?: Entry): boolean => open.size < options.connections || idlest(entry) !== undefined

  /** Many clients leave without ending their session. One that does come back is told to start a new one. */
  const evict = (entry: Entry | undefined): Effect.Effect<void> => {
    for (const upstream of entry?.upstreams ?? []) open.delete(upstream)
    const session = entry?.sender.peer.session
    return Effect.andThen(
      session === undefined ? Effect.void : Effect.ignore(state.store.remove(session)),
      close(entry)
    )
  }

  const connectIn =
    (entry: Entry, scope: Scope.Scope, own: Background.Fork, cleared: Effect.Effect<void>): Ground["connect"] =>
    (offer, replaced) => {
      if (replaced !== undefined) open.delete(replaced)
      const before = replaced?.close ?? (open.size < options.connections ? Effect.void : evict(idlest(entry)))
      const place = { scope: Scope.forkUnsafe(scope), fork: own, clock, timeout: options.timeout, sender: entry.sender }
      const forget = Effect.sync(() => [open, entry.upstreams].forEach((set) => set.delete(upstream)))
      const connect = Effect.andThen(
        Effect.addFinalizer(() => forget),
        Effect.andThen(Effect.andThen(cleared, before), options.client(offer))
      )
      const upstream = Upstream.make(connect, place)
      open.add(upstream)
      entry.upstreams.add(upstream)
      return upstream
    }

  /** Sessions expire in their store, and a stream's routes end with it. */
  const expire = Effect.fnUntraced(function* (entry: Entry) {
    const { sessionIdleMs } = state.limits
    for (let left = sessionIdleMs; left > 0;) {
      yield* Effect.sleep(left)
      left = isIdle(entry) ? entry.usedAt + sessionIdleMs - clock.currentTimeMillisUnsafe() : sessionIdleMs
    }
    fork(close(entry))
  })

  const onStreamOf = ({ connection }: Sender): ReadonlyArray<Entry> =>
    connection === undefined ? [] : [...entries.values()].filter(({ sender }) => sender.connection === connection)

  /** A host may probe and then go on in another way. Its server may hold a lock or a port, so one copy makes way. */
  const clearProbes = (sender: Sender): Effect.Effect<void> => {
    const isLeft = ({ worked, users }: Entry): boolean => !worked && (users === 0 || sender.peer.session !== undefined)
    return Effect.all(onStreamOf(sender).filter(isLeft).map(evict), { discard: true })
  }

  const add = (key: string, sender: Sender): Entry | undefined => {
    const cleared = clearProbes(sender)
    if (!hasRoom()) return undefined
    const scope = Scope.forkUnsafe(all)
    const entry: Entry = { key, sender, scope, upstreams: new Set(), worked: false, users: 0, usedAt: 0 }
    const connections = Scope.forkUnsafe(scope, "parallel")
    const own: Background.Fork = (effect) => Fiber.runIn(fork(effect), scope)
    const connect = connectIn(entry, connections, own, cleared)
    const ground = { state, sender, scope, fork: own, hasRoom: () => hasRoom(entry), connect }
    const { session } = sender.peer
    entries.set(key, entry)
    entry.route =
      session === undefined
        ? PoolRoute.make(ground, { size: options.pool, inputTimeout: options.inputTimeout, full })
        : SessionRoute.make(ground, session)
    if (session === undefined && sender.connection === undefined) own(expire(entry))
    return entry
  }

  const enter = <A, R>(
    sender: Sender,
    use: (route: Route) => Effect.Effect<A, RpcError, R>,
    works = true
  ): Effect.Effect<A, RpcError, R> =>
    Effect.uninterruptibleMask((restore) => {
      const key = keyOf(sender)
      const entry = entries.get(key) ?? add(key, sender)
      if (entry?.route === undefined) return Effect.fail(full)
      entry.worked ||= works
      entry.users++
      return Effect.onExit(restore(use(entry.route)), () => {
        entry.users--
        entry.usedAt = clock.currentTimeMillisUnsafe()
        return Effect.void
      })
    })

  const routes: Routes = {
    use: enter,

    describe: (sender) => {
      const { session } = sender.peer
      const described = enter(sender, ({ verdict }) => verdict, session !== undefined)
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
        return enter(known?.sender ?? sender, (route) => route.notify(notification))
      }),

    end: (owner) =>
      Effect.suspend(() => {
        const owned = [...entries.values()].filter(({ key, sender }) => key === owner || sender.connection === owner)
        return Effect.all(owned.map(close), { discard: true })
      })
  }
  return routes
})
