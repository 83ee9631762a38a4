/** What the admission rules are told, and what they answer. */
import type { Headers } from "../../../protocol/Headers.ts"
import type * as JsonRpc from "../../../protocol/JsonRpc.ts"
import type { Limits } from "../../../protocol/Limits.ts"
import type * as Acceptance from "../Acceptance.ts"
import { type Refusal, refuse } from "../Refusal.ts"

/** The revisions that a server speaks, and how much it takes on. */
export interface Config extends Acceptance.Config {
  /** The bounds on its work and its sessions. */
  readonly limits: Pick<Limits, "inFlight" | "sessions">
}

/** A refusal, and whom it answers. */
export interface Rejection extends Refusal {
  /** The id of the error. Undefined for a notification or a response, which only HTTP can refuse aloud. */
  readonly id: JsonRpc.Id | null | undefined
}

/** Something that was read from a client. */
export interface Frame {
  /** The server's settings. */
  readonly config: Config
  /** What it holds. */
  readonly parsed: JsonRpc.Parsed
  /** Given on HTTP only. */
  readonly headers: Headers | undefined
  /** Whether it is an item of a batch. */
  readonly batched: boolean
}

/** Where a frame goes. */
export type FrameCommand =
  /** Ask the acceptance rules. */
  | { readonly _tag: "Accept"; readonly message: JsonRpc.Request | JsonRpc.Notification }
  /** Stop this request of the stream. */
  | { readonly _tag: "Cancel"; readonly id: unknown }
  /** Ask the session rules, and end the question that the response is for. A `refusal` is sent whatever they say. */
  | { readonly _tag: "Settle"; readonly response: JsonRpc.Response; readonly refusal?: Rejection }
  /** Ask the session rules, and then judge each item as a frame. */
  | { readonly _tag: "Split"; readonly items: ReadonlyArray<JsonRpc.Single> }
  | Rejection

/** An accepted message, and the work that the server already has. */
export interface Load<Message> {
  /** The server's settings. */
  readonly config: Config
  /** The message. */
  readonly message: Message
  /** Whether it came on Streamable HTTP. */
  readonly onHttp: boolean
  /** Its stream or its session. Undefined on HTTP outside a session. */
  readonly group: string | undefined
  /** Whether the server is shutting down. */
  readonly draining: boolean
  /** How many requests its group has in flight. For a notification, how many notifications its sender has. */
  readonly inFlight: number
  /** Whether a request's id is that of one in flight on the same stream, or in the same POST. */
  readonly duplicate?: boolean | undefined
}

/** What to do with a request. One that is `detached` runs on when its client disconnects. */
export type RequestCommand = { readonly _tag: "Run"; readonly detached: boolean } | Rejection

/** What to do with a notification. */
export type NotificationCommand =
  /** Stop this request, on whichever replica has it. */
  | { readonly _tag: "Cancel"; readonly group: string; readonly id: unknown }
  | { readonly _tag: "Ignore" }
  /** Take it in. One that is `lifecycle` is the library's own business, and no listener of the user's gets it. */
  | { readonly _tag: "Hear"; readonly lifecycle: boolean }
  | Rejection

/** An accepted `initialize`, at one point on its way. */
export interface Handshake {
  /** The server's settings. */
  readonly config: Config
  /** The request's id. */
  readonly id: JsonRpc.Id
  /** It is `asked`; the store has then `stored` its session or is `full`; at last it is `answered` or has `failed`. */
  readonly phase: "asked" | "stored" | "full" | "answered" | "failed"
  /** Whether the server is shutting down. */
  readonly draining: boolean
}

/** What becomes of the session that an `initialize` asks for. */
export type HandshakeCommand = { readonly _tag: "Keep" } | { readonly _tag: "Drop" } | Rejection

/** A wish to hold more memory for a client, and how the budget stands. All are in bytes. */
export interface Demand {
  /** The `memoryBytes` limit. */
  readonly limit: number
  /** What is held for all clients. */
  readonly used: number
  /** What is held for this one. */
  readonly held: number
  /** What the thing would take in all. */
  readonly bytes: number
  /** How much of that is not held yet. */
  readonly more: number
  /** It is a message that is being read, `work` that is about to start, or a `reply` on its way out. */
  readonly use: "reading" | "work" | "reply"
  /** Whether its reader can still be kept waiting. */
  readonly mayWait: boolean
}

/** Hold it, ask again soon, or do without. */
export type MemoryCommand = { readonly _tag: "Take" } | { readonly _tag: "Wait" } | Refusal

export const reject = (id: Rejection["id"], ...why: Parameters<typeof refuse>): Rejection => ({ ...refuse(...why), id })

// The sections of the specification that both kinds of rule cite.
export const cancellation = "2025-11-25/basic/utilities/cancellation#behavior-requirements"
export const requests = "2025-11-25/basic#requests"
