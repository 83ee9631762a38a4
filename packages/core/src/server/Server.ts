/** A server for clients of either era, built from handlers by method. */
import * as Effect from "effect/Effect"
import * as References from "effect/References"
import type * as Scope from "effect/Scope"
import type { Options, Server } from "./Api.ts"
import * as Handlers from "./Handlers.ts"
import * as State from "./State.ts"
import * as ServerHandle from "./ServerHandle.ts"

export type { Context, Description, Handler, Options, Peer, Question, Server } from "./Api.ts"
export { handlers, type TypedContext, type TypedHandlers } from "./Typed.ts"

/** Makes a server. Its handlers run with the services in context, until the scope closes. */
export const make = <R = never>(options: Options<R>): Effect.Effect<Server, never, R | Scope.Scope> =>
  State.make(options as Options, Handlers.make).pipe(
    // It logs its handlers' failures, and on stdio its stdout belongs to the protocol.
    Effect.provideService(References.LogToStderr, true),
    Effect.map(ServerHandle.make)
  )
