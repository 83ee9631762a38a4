/** The states, events and commands of a client's connection. All are plain JSON. */
import type { Decision, Trace } from "../../../protocol/Decision.ts"
import type { Implementation } from "../../../protocol/Envelope.ts"
import type { Fault } from "../../../protocol/Fault.ts"
import type { JsonObject } from "../../../protocol/JsonRpc.ts"
import type { Feature, Revision } from "../../../protocol/Revision.ts"
import type { Terms } from "../../../protocol/Wording.ts"
import type { Answer } from "../Answer.ts"
import type * as Call from "../Call.ts"
import type * as Detection from "../Detection.ts"
import type { Failure } from "../Failure.ts"

/** Settings as a user gives them. */
export interface Settings extends Detection.Settings {
  /** Whether there is a store of verdicts to `Recall` from. Default false. */
  readonly store?: boolean | undefined
}

/** The outcome of one negotiation, under which calls are sent until it is given up. */
export interface Agreed {
  /** Tells it from the others of this connection. */
  readonly id: number
  /** The revision, session and headers to send with. */
  readonly terms: Terms
  /** The stream to send on, or null for HTTP exchanges. */
  readonly stream: number | null
  /** True while the version is a guess that no answer has borne out. */
  readonly assumed: boolean
  /** Whether any call has had an answer, after which the server is not silent, however long another takes. */
  readonly heard: boolean
  /** The discover or initialize result. Null when there was no probe and no handshake. */
  readonly description: JsonObject | null
  /** Who the server says it is. Null until a probe, a handshake or a first result has had the chance to say. */
  readonly serverInfo: Implementation | undefined | null
  /** The decisions that led here. */
  readonly trace: Trace
}

/** What a caller wants. */
export interface Wish {
  /** The message to send. With none, the call ends as soon as there is a verdict. */
  readonly method?: string | undefined
  /** Whether the message is a notification. */
  readonly notification?: boolean | undefined
  /** Whether the verdict must have the server's own description. */
  readonly described?: boolean | undefined
  /** A feature without which there is nothing to send. */
  readonly needs?: Feature | undefined
  /** The `id` of the only agreement under which there is anything to send. */
  readonly within?: number | undefined
  /** Whether this is a later round of a call that asked for input. */
  readonly continues?: boolean | undefined
}

/**
 * Where a call stands.
 *
 * - `ready`: about to be sent or held. No call is left so at the end of a step.
 * - `held`: waiting for a negotiation. `pausing`: waiting for a timer. `relisting`: waiting for `Relisted`.
 * - `out`: sent and unanswered. `checking`: answered with an error, and waiting for a control.
 * - `failing`: failed under a guess, and waiting to hear what the negotiation that is checking the guess finds.
 */
export type Stage = "ready" | "held" | "pausing" | "relisting" | "out" | "checking" | "failing"

/** A call in flight. */
export interface Open {
  /** The caller's number for it. */
  readonly call: number
  /** What the caller wants. */
  readonly wish: Wish
  /** Where it stands. */
  readonly stage: Stage
  /** What it has been through. */
  readonly history: Call.State
  /** The `ref` of its latest message, which also names its timer. */
  readonly ref: number
  /** What that message was sent under. */
  readonly under: Agreed | null
  /** The answer that a control is to explain. */
  readonly answer: Answer | null
  /** What a control on the same terms has got. */
  readonly control: Answer | null
  /** Whether a refusal has made a guess no longer good enough for it. */
  readonly wary: boolean
  /** Its own error, which stands if it is `failing`, or if a negotiation finds the same terms again. */
  readonly failure: Failure | null
}

/** A control that is unanswered. */
export interface Control {
  /** Numbers its message and its timer. */
  readonly ref: number
  /** What it asks for. */
  readonly method: string
  /** The terms that it puts to the test. */
  readonly under: Agreed
}

/** A negotiation in progress. */
export interface Negotiation {
  /** Era detection. It is idle until the store has answered. */
  readonly detection: Detection.State
  /** The refs of the messages that it has waited for. */
  readonly sent: ReadonlyArray<number>
  /** The session that the latest `initialize` opened. */
  readonly offer: Terms | null
  /** The decisions so far. */
  readonly trace: Trace
}

/** A client's connection to one server. */
export interface State {
  /** The client's settings. */
  readonly config: Detection.Config
  /** The rows of the versions in `config`. */
  readonly revisions: ReadonlyArray<Revision>
  /** Whether there is a store of verdicts. */
  readonly store: boolean
  /** The next number for a message, a stream or an agreement. */
  readonly nextRef: number
  /** The stream that is open or opening. */
  readonly stream: number | null
  /** The latest agreement, until the next negotiation starts. */
  readonly agreed: Agreed | null
  /** Whether new calls may be sent under `agreed`. */
  readonly live: boolean
  /** What the next negotiation starts from, and the decisions that led to it. */
  readonly doubt: { readonly prior: Detection.Prior; readonly trace: Trace } | null
  /** The one negotiation that all calls share. */
  readonly negotiation: Negotiation | null
  /** How the latest negotiation failed, until the next one starts. */
  readonly failed: { readonly failure: Failure; readonly trace: Trace } | null
  /** The calls in flight, oldest first. */
  readonly calls: ReadonlyArray<Open>
  /** The controls in flight. */
  readonly controls: ReadonlyArray<Control>
  /** The sessions that have been given up and not yet ended. */
  readonly leaving: ReadonlyArray<Terms>
  /** Set once no negotiation can ever succeed again. */
  readonly over: Failure | null
}

/** A negotiation's timers have names. That of a call or a control is its `ref`. */
export type Timer = Detection.Timer | number

/** Something that happened. */
export type Event =
  /** A caller wants something. `call` is a number of its choice that no call in flight has. */
  | { readonly _tag: "Request"; readonly call: number; readonly wish: Wish }
  /** The caller has given up. */
  | { readonly _tag: "Cancel"; readonly call: number }
  /** What a `Send` got. `session` is the reply's `Mcp-Session-Id`. A notification that was taken on a stream gets `{}`. */
  | { readonly _tag: "Answer"; readonly ref: number; readonly answer: Answer; readonly session?: string | undefined }
  /** `emptyStream` is the `ref` of a probe whose reply is an event stream that is open and has held no message. */
  | { readonly _tag: "Timer"; readonly timer: Timer; readonly emptyStream?: number | undefined }
  | { readonly _tag: "Relisted"; readonly call: number }
  | { readonly _tag: "Recalled"; readonly version?: string | undefined }
  | { readonly _tag: "Connected"; readonly stream: number }
  /** An error on a stream that names none of our requests, or an `unreadable` sign of a garbled reply. */
  | { readonly _tag: "Stray"; readonly stream: number; readonly answer: Answer }
  /** A stream ended, or could not be opened. Each message that it leaves unanswered then gets the fault as its answer. */
  | { readonly _tag: "Closed"; readonly stream: number; readonly fault: Fault }
  /** The GET stream of that agreement's session was refused after it had once been open. */
  | { readonly _tag: "Lost"; readonly agreed: number }
  /** The client is closing. */
  | { readonly _tag: "Close" }

/** Something to do, in order. */
export type Command =
  /** Send a message, and feed back its `Answer`. One with no `call` is the machine's own, and has no params of a caller's. */
  | {
      readonly _tag: "Send"
      readonly ref: number
      readonly method: string
      readonly terms: Terms
      readonly stream: number | null
      readonly call?: number
    }
  /** Stop waiting for a message's answer, and cancel it if it is a call's. */
  | { readonly _tag: "Abandon"; readonly ref: number }
  | { readonly _tag: "StartTimer"; readonly timer: Timer; readonly ms: number }
  | { readonly _tag: "StopTimer"; readonly timer: Timer }
  /** The call waits for a negotiation, which has a deadline of its own. */
  | { readonly _tag: "Hold"; readonly call: number }
  /** List the tools, to learn the call's header parameters, and feed back `Relisted`. */
  | { readonly _tag: "Relist"; readonly call: number }
  /** The call's end. There is no `result` for a notification, or when there was nothing to send. */
  | {
      readonly _tag: "Deliver"
      readonly call: number
      readonly agreed: Agreed
      readonly result?: JsonObject | undefined
      readonly warning?: string | undefined
    }
  /** The call's end. */
  | { readonly _tag: "Fail"; readonly call: number; readonly failure: Failure; readonly trace: Trace }
  /** Open a fresh stream, once the last one has answered its calls and is gone. */
  | { readonly _tag: "Connect"; readonly stream: number; readonly via: "primary" | "fallback" }
  | { readonly _tag: "Disconnect" }
  /** Send DELETE for the session. */
  | { readonly _tag: "EndSession"; readonly terms: Terms }
  /** Look the server up in the store, and feed back `Recalled`. */
  | { readonly _tag: "Recall" }
  | { readonly _tag: "Remember"; readonly version: string }
  | { readonly _tag: "Forget" }
  /** A negotiation starts, for that call. */
  | { readonly _tag: "Negotiating"; readonly call: number }
  /** It has ended with `agreed` or with `failure`. */
  | { readonly _tag: "Negotiated"; readonly trace: Trace; readonly agreed?: Agreed; readonly failure?: Failure }
  /** No new call will be sent under that agreement. */
  | { readonly _tag: "Retired"; readonly agreed: number }

/** The next state, what to do, and why. */
export interface Step {
  /** Pass it with the next event. */
  readonly state: State
  /** What to do, in order. */
  readonly commands: ReadonlyArray<Command>
  /** The rules that fired, those of `Detection` and `Call` among them. */
  readonly decisions: ReadonlyArray<Decision>
}

/** A step in the making. Its state is a copy of the last one, whose members are replaced and never changed. */
export interface Turn {
  readonly state: { -readonly [Key in keyof State]: State[Key] }
  readonly commands: Array<Command>
  readonly decisions: Array<Decision>
}
