/** The states, events and commands of era detection. All are plain JSON. */
import type { Fault } from "../../../protocol/Fault.ts"
import type { JsonObject } from "../../../protocol/JsonRpc.ts"
import type { Era } from "../../../protocol/Revision.ts"
import type { Answer } from "../Answer.ts"
import type { Config } from "../ClientConfig.ts"
import type { Failure } from "../Failure.ts"

/**
 * Where a negotiation stands.
 *
 * - `probing`, `handshaking`: one of `server/discover` and `initialize` is unanswered. `racing`: both are, unless an
 *   error with no id was the probe's.
 * - `overtaking`: the probe got a late modern answer, and `initialize` is still unanswered.
 * - `lingering`: `initialize` was answered, and the probe gets a last moment.
 * - `confirming`: `notifications/initialized` is on its way over HTTP.
 * - `pausing`: a retry is waiting for its time.
 */
export type Phase =
  | "idle"
  | "probing"
  | "racing"
  | "overtaking"
  | "lingering"
  | "handshaking"
  | "confirming"
  | "pausing"
  | "settled"
  | "failed"

/** The messages of a negotiation. */
export type Method = "server/discover" | "initialize" | "notifications/initialized"

/** A message that was sent. Its answer comes back under the same `ref`. */
export interface Sent {
  /** Numbers the messages of one negotiation. */
  readonly ref: number
  /** Which message it is. */
  readonly method: Method
  /** The version that it names or offers. */
  readonly version: string
  /** Send it without `MCP-Protocol-Version`. */
  readonly headerless?: true
}

/** At most two timers run at once: the deadline and one other. */
export type Timer = "deadline" | "silence" | "linger" | "backoff"

/** The outcome of a negotiation that succeeded. */
export interface Verdict {
  /** The era of `version`. */
  readonly era: Era
  /** The revision to speak. */
  readonly version: string
  /** The discover or initialize result. Null when there was no probe and no handshake. */
  readonly description: JsonObject | null
  /** True when the server never answered the probe, and so may ignore other modern requests too. */
  readonly silent: boolean
  /** True when the version is a guess: lazy, pinned or stored, and not from a list that the server gave. */
  readonly assumed: boolean
  /** Set when the session must go without `MCP-Protocol-Version`. */
  readonly headerless?: true
}

/** What is known before a negotiation starts. */
export type Prior =
  /** From a `VerdictStore`. */
  | { readonly _tag: "Stored"; readonly version: string }
  /** From the list in a call's -32022. */
  | { readonly _tag: "Listed"; readonly version: string }
  /** The lazy opening was refused as only a legacy server refuses it. */
  | { readonly _tag: "Refused" }
  /** The last verdict was contradicted, or is to be checked. */
  | { readonly _tag: "Doubted" }

/** Something that happened. */
export type Event =
  | { readonly _tag: "Start"; readonly prior?: Prior | undefined }
  /** `ref` is null on a shared stream for an error with a missing or invented id, or an `unreadable` sign of a garbled reply. */
  | { readonly _tag: "Answer"; readonly ref: number | null; readonly answer: Answer }
  /** The answer to a modern call that was already out on the shared stream. */
  | { readonly _tag: "Overheard"; readonly answer: Answer }
  /** `emptyStream` is the `ref` of a probe whose reply is an event stream that is open and has held no message. */
  | { readonly _tag: "Timer"; readonly timer: Timer; readonly emptyStream?: number | undefined }
  /** The stream of the last `Connect` is open. */
  | { readonly _tag: "Connected" }
  /** The shared stream ended, or could not be opened. */
  | { readonly _tag: "Closed"; readonly fault: Fault }

/** Something to do, in order. */
export type Command =
  | ({ readonly _tag: "Send" } & Sent)
  | { readonly _tag: "StartTimer"; readonly timer: Timer; readonly ms: number }
  | { readonly _tag: "StopTimer"; readonly timer: Timer }
  /** Close the current stream, wait until it is gone, and open a fresh one. */
  | { readonly _tag: "Connect"; readonly via: "primary" | "fallback" }
  | { readonly _tag: "Remember"; readonly version: string }
  | { readonly _tag: "Forget" }
  /** The last command of a negotiation. It also stops every timer. */
  | { readonly _tag: "Settle"; readonly verdict: Verdict }
  /** The last command of a negotiation. It also stops every timer, and disconnects. */
  | { readonly _tag: "Fail"; readonly failure: Failure }

/** A negotiation in progress. */
export interface State {
  /** The client's settings. */
  readonly config: Config
  /** Where it stands. */
  readonly phase: Phase
  /** The unanswered messages, oldest first. While pausing, the one to send again. */
  readonly open: ReadonlyArray<Sent>
  /** The `ref` of the next message. */
  readonly nextRef: number
  /** The timer that runs beside the deadline. */
  readonly timer: Timer | null
  /** The answer that came first while the other half of a race, or the handshake's last step, is outstanding. */
  readonly held: { readonly to: Sent; readonly answer: Answer } | null
  /** Why legacy is being tried. Only a server's own refusal of the probe is worth storing. */
  readonly grounds: "refused" | "silent" | "guess" | "stored" | "chosen"
  /** Whether the server has shown itself to be modern. From then on, nothing falls back. */
  readonly modern: boolean
  /** Modern versions that were tried again after -32022, and legacy versions that were offered. */
  readonly tried: ReadonlyArray<string>
  /** How often a message was sent again after a wait. */
  readonly retries: number
  /** Whether the one restart after an exit is spent. */
  readonly restartedAfterExit: boolean
  /** Whether the one restart of a server that is stuck in the wrong era is spent. */
  readonly restartedForEra: boolean
  /** Whether a refusal of `initialize` has already led back to the probe. */
  readonly probedAgain: boolean
  /** Set once a browser has refused to send `MCP-Protocol-Version` to this server. */
  readonly headerless?: true
  /** What the server has sent on a stream in place of an answer, since it last gave one with a request's id. */
  readonly garbled?: string | undefined
  /** Set once HTTP+SSE is in use: the error to report if it fails too. */
  readonly beforeFallback: Failure | null
}

/** A state and the commands that go with reaching it. */
export interface Move {
  readonly state: State
  readonly commands: ReadonlyArray<Command>
}

/** What a rule about an answer sees. `state.open` no longer holds `to`. */
export interface Answered {
  readonly state: State
  readonly config: Config
  readonly to: Sent
  readonly answer: Answer
  /** Set when the answer names no request, so that only its timing ties it to `to`. */
  readonly unnamed?: boolean
}
