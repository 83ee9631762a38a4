/** A client for servers of either era. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Transport } from "../services/Transport.ts"
import type { Client, Options } from "./Api.ts"
import * as Assembly from "./Assembly.ts"

export type { Filter } from "../protocol/Changes.ts"
export type { Answers, Client, Options, RequestOptions, Verdict } from "./Api.ts"

/** Makes a client on the transport in context. It connects on first use, and disconnects when the scope closes. */
export const make: (options?: Options) => Effect.Effect<Client, never, Transport | Scope.Scope> = (options = {}) =>
  Effect.map(Assembly.make(options), ({ verdict, discover, request, notify, notifications, listen }) => ({
    verdict,
    discover,
    request,
    notify,
    notifications,
    listen: (filter) => Effect.map(listen(filter), ({ changes }) => changes)
  }))
