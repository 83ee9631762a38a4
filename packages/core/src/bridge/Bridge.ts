/** A server that passes everything on to another one. Each hop negotiates for itself, so any client reaches any server. */
import * as Clock from "effect/Clock"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as References from "effect/References"
import * as Scope from "effect/Scope"
import { revisionsFor } from "../machines/client/ClientConfig.ts"
import type { Activity, Observer } from "../protocol/Activity.ts"
import type { Limits } from "../protocol/Limits.ts"
import * as Between from "../protocol/translate/Between.ts"
import * as Background from "../runtime/Background.ts"
import * as Log from "../runtime/Log.ts"
import type * as Client from "../client/Client.ts"
import * as Assembly from "../client/Assembly.ts"
import * as Renewing from "../client/Renewing.ts"
import type { Backend, Frontend as Behind, Server } from "../server/Backend.ts"
import * as Frontend from "../server/Frontend.ts"
import { Transport } from "../services/Transport.ts"
import * as Callers from "./Callers.ts"
import * as Restarts from "./Restarts.ts"
import * as Routes from "./Routes.ts"
import { nameless } from "./Upstream.ts"

export type {
  Activity,
  NegotiationActivity,
  Outcome,
  RequestActivity,
  RestartActivity,
  SessionActivity
} from "../protocol/Activity.ts"

/** How a bridge reaches its server, and how much it holds for its clients. */
export interface Options {
  /** How to negotiate with the server. By default a call has no `timeout` but its client's own. */
  readonly upstream?: Pick<Client.Options, "mode" | "revisions" | "probeTimeout" | "deadline" | "timeout"> | undefined
  /** The connections to a legacy server in which modern HTTP clients with equal capabilities take turns. Default 4. */
  readonly pool?: number | undefined
  /** The connections to the server in all. On stdio each is a process. Default 64. */
  readonly connections?: number | undefined
  /** How long a client has to answer a question. Default 5 minutes. */
  readonly inputTimeout?: Duration.Input | undefined
  /** Seals `requestState` and task ids to the callers that `authorize` names. Replicas need the same one. */
  readonly secret?: string | undefined
  /** For both hops. One `memoryBytes` covers the two together. */
  readonly limits?: Partial<Limits> | undefined
  /** Wraps the transport anew for each connection to the server, as to record it. The scope is the connection's. */
  readonly wrap?: ((transport: Transport) => Effect.Effect<Transport, never, Scope.Scope>) | undefined
  /** Is told of each request, session, negotiation and restart. The bridge waits for it, so it should be quick. */
  readonly observe?: ((activity: Activity) => void) | undefined
}

const count = (name: string, value: number): number => {
  if (Number.isInteger(value) && value > 0) return value
  throw new RangeError(`The bridge's ${name} must be a whole number above zero, not ${value}.`)
}

/** An observer's fault must not fail a request that has run. */
const shielded =
  (observe: Observer, fork: Background.Fork): Observer =>
  (activity) => {
    try {
      observe(activity)
    } catch (cause) {
      fork(Log.error("The bridge's observer failed.", cause))
    }
  }

/** Makes a bridge to the server behind the transport in context. It connects for its first client. */
export const make: (options?: Options) => Effect.Effect<Server, never, Transport | Scope.Scope> = Effect.fnUntraced(
  function* ({
    upstream,
    pool = 4,
    connections = 64,
    inputTimeout = "5 minutes",
    secret,
    limits,
    wrap,
    observe
  }: Options = {}) {
    // A mode that names no revision is refused now, and not at the first client.
    revisionsFor(upstream ?? {})
    const services = yield* Effect.context<Transport>()
    const clock = yield* Clock.Clock
    const fork = yield* Background.make()
    const observer = observe && shielded(observe, fork)
    const guarded = Restarts.make(yield* Transport, clock, observer)
    const options: Omit<Routes.Options, "connect"> = {
      clock,
      fork,
      observer,
      scope: yield* Scope.fork(yield* Effect.scope, "parallel"),
      pool: count("pool", pool),
      connections: count("connections", connections),
      inputTimeout,
      // How long a call may take is for its client to say, by cancelling it.
      timeout: upstream?.timeout ?? Infinity
    }
    const connectFor = (frontend: Behind): Routes.Options["connect"] =>
      Effect.fnUntraced(function* (offer) {
        const { transport, onLoss } = guarded()
        const client = Assembly.make(
          { ...upstream, ...offer, limits, verbatim: true },
          { ...frontend.upstream, onLoss, observer }
        )
        const wrapped = wrap === undefined ? transport : yield* wrap(transport)
        const own = Effect.provideService(Scope.provide(client, yield* Effect.scope), Transport, wrapped)
        return yield* Effect.provideContext(own, services)
      })

    return yield* Frontend.make(
      { info: nameless, capabilities: { logging: {} }, inputTimeout, limits },
      observer,
      (frontend) => {
        const routes = Routes.make(frontend, { ...options, connect: connectFor(frontend) })
        const backend: Backend = {
          serve: (job) => {
            const { method, params = {} } = job.request
            if (method !== "initialize" && method !== "server/discover") {
              return routes.use(job.sender, (route) => route.call(job, params))
            }
            return Effect.map(routes.describe(job), ({ description, pair, info }) =>
              Between.description(method, description, { ...pair, client: job.sender.revision }, info, frontend.modern)
            )
          },
          watch: (job, filter, tell) => routes.use(job.sender, (route) => route.watch(filter, tell, job)),
          hear: (notification, sender) => routes.notify(sender, notification),
          ended: routes.end
        }
        return Callers.apart(backend, secret)
      }
    )
  },
  Renewing.untimed,
  // It warns of its server's failures, and on stdio its stdout belongs to the protocol.
  Effect.provideService(References.LogToStderr, true)
)
