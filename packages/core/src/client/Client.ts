/** A client for servers of either era. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Transport } from "../services/Transport.ts"
import type { Options } from "./Api.ts"
import * as Assembly from "./Assembly.ts"
import * as Typed from "./Typed.ts"

export type { Filter } from "../protocol/Changes.ts"
export type { Answers, Client, Options, RequestOptions, Verdict } from "./Api.ts"
export {
  answers,
  type CallOptions,
  type ListError,
  type ListOptions,
  type TypedAnswers,
  type TypedClient
} from "./Typed.ts"

/** Makes a client on the transport in context. It connects on first use, and disconnects when the scope closes. */
export const make = (options: Options = {}): Effect.Effect<Typed.TypedClient, never, Transport | Scope.Scope> =>
  Effect.map(Assembly.make(options), ({ verdict, discover, request, notify, notifications, listen }) =>
    Typed.make({
      verdict,
      discover,
      request,
      notify,
      notifications,
      listen: (filter) => Effect.map(listen(filter), ({ changes }) => changes)
    })
  )
