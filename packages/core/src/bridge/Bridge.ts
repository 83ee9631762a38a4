/** A server that passes everything on to another one. Each hop negotiates for itself, so any client reaches any server. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as References from "effect/References"
import * as Scope from "effect/Scope"
import { revisionsFor } from "../machines/client/ClientConfig.ts"
import type { Limits } from "../protocol/Limits.ts"
import { omit } from "../protocol/translate/Edit.ts"
import * as Routes from "./Routes.ts"
import * as Client from "../client/Client.ts"
import { anonymous } from "../client/RequestEncoder.ts"
import type { Server } from "../server/Api.ts"
import * as State from "../server/State.ts"
import type { Backend } from "../server/Backend.ts"
import * as ServerHandle from "../server/ServerHandle.ts"
import type { Transport } from "../services/Transport.ts"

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
  /** For both hops. */
  readonly limits?: Partial<Limits> | undefined
}

/** The bridge's name for a server that gives none. */
const info = { ...anonymous, name: "mcp-negotiate bridge" }

const count = (name: string, value: number): number => {
  if (Number.isInteger(value) && value > 0) return value
  throw new RangeError(`The bridge's ${name} must be a whole number above zero, not ${value}.`)
}

/** Makes a bridge to the server behind the transport in context. It connects for its first client. */
export const make: (options?: Options) => Effect.Effect<Server, never, Transport | Scope.Scope> = Effect.fnUntraced(
  function* ({ upstream, pool = 4, connections = 64, inputTimeout = "5 minutes", limits }: Options = {}) {
    // A mode that names no revision is refused now, and not at the first client.
    revisionsFor(upstream ?? {})
    const services = yield* Effect.context<Transport>()

    const backend: Backend = {
      describe: (sender) =>
        Effect.map(routes.describe(sender), ({ serverInfo = info, capabilities = {}, instructions }) => ({
          info: serverInfo,
          // A legacy server's tasks belong to its connection, which only a session has to itself.
          capabilities: omit(capabilities, sender.peer.session ? [] : ["tasks"]),
          instructions
        })),
      handle: (params, context) => routes.use(context.sender, (route) => route.call(params, context)),
      heard: (notification, sender) => routes.notify(sender, notification),
      watch: (sender, filter, session) =>
        routes.use(sender, (route) =>
          route.watch(filter, (notification) => Effect.ignore(state.signal({ _tag: "Publish", notification, session })))
        ),
      ended: (id) => routes.end(id)
    }

    const state = yield* State.make(
      { info, capabilities: { logging: {} }, handlers: {}, inputTimeout, limits },
      backend
    )
    const routes: Routes.Routes = yield* Routes.make(state, {
      pool: count("pool", pool),
      connections: count("connections", connections),
      inputTimeout,
      // How long a call may take is for its client to say, by cancelling it.
      timeout: upstream?.timeout ?? Infinity,
      client: Effect.fnUntraced(function* (offer) {
        // A task in place of an answer cannot be carried to a modern server, or from a modern client.
        const capabilities = omit(offer.capabilities ?? {}, ["tasks"])
        const client = Client.make({ ...upstream, ...offer, capabilities, limits })
        return yield* Effect.provideContext(Scope.provide(client, yield* Effect.scope), services)
      })
    })
    return ServerHandle.make(state)
  },
  // It warns of its server's failures, and on stdio its stdout belongs to the protocol.
  Effect.provideService(References.LogToStderr, true)
)
