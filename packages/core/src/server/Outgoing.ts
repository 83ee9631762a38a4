/** What a server sends back for one frame, on a stream or on HTTP. */
import * as Effect from "effect/Effect"
import * as Admission from "../machines/server/Admission.ts"
import type { Refusal } from "../machines/server/Refusal.ts"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import type { StoreUnavailable } from "../services/SessionStore.ts"

/** The text is empty for a cancelled request, and for whatever is no request and was accepted. */
export interface Outgoing {
  readonly status: number
  readonly text: string
  /** False when the text refuses a notification or a response, which a stream must not answer. */
  readonly owed: boolean
}

/** The handling of a message that may need its session. */
export type Handled = Effect.Effect<Outgoing, StoreUnavailable>

export const accepted: Outgoing = { status: 202, text: "", owed: false }
export const noContent: Outgoing = { status: 204, text: "", owed: false }
/** Ends a cancelled request, or an event stream. */
export const silence: Outgoing = { status: 200, text: "", owed: false }

export const refused = (id: JsonRpc.Id | null | undefined, { status, error }: Refusal): Effect.Effect<Outgoing> =>
  Effect.succeed({ status, text: JsonRpc.verbatim.stringify(JsonRpc.error(id ?? null, error)), owed: id !== undefined })

/** While the session store is down. */
export const unavailable = (
  id: JsonRpc.Id | null | undefined,
  { message }: StoreUnavailable
): Effect.Effect<Outgoing> => Effect.andThen(Effect.logDebug(message), refused(id, Admission.outage(id).command))
