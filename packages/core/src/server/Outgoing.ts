/** What a server sends back for one frame, on a stream or on HTTP. */
import * as Effect from "effect/Effect"
import * as Admission from "../machines/server/Admission.ts"
import type { Refusal } from "../machines/server/Refusal.ts"
import type { Outcome } from "../protocol/Activity.ts"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import { omitsUnknownId } from "../protocol/Revision.ts"
import * as Log from "../runtime/Log.ts"
import type { StoreUnavailable } from "../services/SessionStore.ts"

/** The text is empty for a cancelled request, and for whatever is no request and was accepted. */
export interface Outgoing {
  readonly status: number
  readonly text: string
  /** False when the text refuses a notification or a response, which a stream must not answer. */
  readonly owed: boolean
  /** The error in the text, if that names no request. */
  readonly unnamed?: JsonRpc.ErrorObject | undefined
  /** What the text says of one request. */
  readonly outcome?: Outcome | undefined
  readonly code?: number | undefined
}

/** The handling of a message that may need its session. */
export type Handled = Effect.Effect<Outgoing, StoreUnavailable>

export const accepted: Outgoing = { status: 202, text: "", owed: false }
export const noContent: Outgoing = { status: 204, text: "", owed: false }
/** Ends a cancelled request, or an event stream. */
export const silence: Outgoing = { status: 200, text: "", owed: false }

type Named = JsonRpc.Id | null | undefined

export const refusalOf = (id: Named, { status, error }: Pick<Refusal, "status" | "error">): Outgoing => ({
  status,
  text: JsonRpc.verbatim.stringify(JsonRpc.error(id ?? null, error)),
  owed: id !== undefined,
  unnamed: (id ?? null) === null ? error : undefined,
  outcome: "refused",
  code: error.code
})

export const refused = (id: Named, refusal: Refusal): Effect.Effect<Outgoing> => Effect.succeed(refusalOf(id, refusal))

/** The text for a client of this version. */
export const textFor = ({ text, unnamed }: Outgoing, version: string | undefined): string =>
  unnamed !== undefined && omitsUnknownId(version)
    ? JsonRpc.verbatim.stringify({ jsonrpc: "2.0", error: unnamed })
    : text

/** While the session store is down. */
export const unavailable = (id: Named, { message }: StoreUnavailable): Effect.Effect<Outgoing> =>
  Effect.andThen(Log.debug(message), refused(id, Admission.outage(id).command))
