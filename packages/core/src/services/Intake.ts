/** How a transport that gathers a message from pieces asks its reader for the memory to do so. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Frame, Reason } from "../protocol/JsonRpc.ts"
import type { HttpEndpoint, IncomingRequest } from "./HttpEndpoint.ts"

/** Takes the length of what is about to be held. It may wait for room, and gives a reason if the message must go. */
export type Hold = (bytes: number) => Effect.Effect<Reason | undefined>

export interface Intake {
  /** For one message at a time, until the scope closes. */
  readonly open: Effect.Effect<Hold, never, Scope.Scope>
  /** Whether bytes that are not UTF-8 are refused, rather than replaced. */
  readonly isStrict: boolean
}

/** Set by a server for the streams that it reads, and by a bridge for its server's. */
export const Intake = Context.Reference<Intake | undefined>("mcp-negotiate/Intake", { defaultValue: () => undefined })

/** What any reader may hold of a stream without asking. */
export const unaskedBytes = 16 * 1024

/** A request whose body is read only once it is wanted. Until then, `body` is empty. */
export interface LateRequest extends IncomingRequest {
  readonly read?: ((hold: Hold) => Effect.Effect<Frame>) | undefined
}

/** The `handle` functions that take a `LateRequest`. One that a user has wrapped is not here, and so gets its body. */
export const readsLate = new WeakSet<HttpEndpoint["handle"]>()
