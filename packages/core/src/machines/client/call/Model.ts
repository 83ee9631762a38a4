/** The states, events and commands of one call. All are plain JSON. */
import type { Decision } from "../../../protocol/Decision.ts"
import type { Era } from "../../../protocol/Revision.ts"
import type { Answer } from "../Answer.ts"
import type { Config } from "../ClientConfig.ts"
import type { Prior } from "../detection/Model.ts"
import type { Failure } from "../Failure.ts"

/** What one call has been through. */
export interface State {
  /** Whether it has had its one new negotiation. */
  readonly renegotiated: boolean
  /** The modern versions that it was retried at after -32022. */
  readonly tried: ReadonlyArray<string>
  /** How often it was sent again after a wait. */
  readonly retries: number
  /** Whether the tools have been listed again for it. */
  readonly relisted: boolean
}

/** The state of a new call. */
export const initial: State = { renegotiated: false, tried: [], retries: 0, relisted: false }

/** An answer to a call, and the terms on which the call was sent. */
export interface Event {
  /** The call's method. */
  readonly method: string
  /** The era of `version`. */
  readonly era: Era
  /** The revision that the call was sent in. */
  readonly version: string
  /** Whether the version was a guess that no answer had borne out. */
  readonly assumed: boolean
  /** Whether the call carried a session id. */
  readonly inSession: boolean
  /** What came back. Set its `bare` where you know that an error lacks the request's id. */
  readonly answer: Answer
  /** What the control request got, once a `Fail` has asked for one. */
  readonly control?: Answer | undefined
  /** Whether the call is a notification, for which the transport's acceptance is all the answer there is. */
  readonly notification?: boolean | undefined
}

/** What to do with the call. With `doubt`, the verdict is dropped, so that the next call negotiates. */
export type Command =
  | { readonly _tag: "Deliver"; readonly doubt: boolean }
  /**
   * With `control`, the call may yet be saved: send that method on the same terms, and step again with the same answer
   * and the control's. To fail instead is always safe.
   */
  | { readonly _tag: "Fail"; readonly failure: Failure; readonly doubt: boolean; readonly control?: string }
  /** Keep waiting for its answer. With `doubt`, negotiate meanwhile. */
  | { readonly _tag: "Wait"; readonly doubt: boolean }
  /** Send it again after a wait. */
  | { readonly _tag: "Retry"; readonly ms: number }
  /** List the tools, to learn their header parameters, and send it again. */
  | { readonly _tag: "Relist" }
  /** Negotiate, and send it again. With `unlessChanged`, fail that way if the version turns out the same. */
  | { readonly _tag: "Renegotiate"; readonly prior: Prior; readonly unlessChanged?: Failure }

/** The next state, what to do, and why. */
export interface Step {
  /** Pass it with the call's next answer. */
  readonly state: State
  /** What to do with the call. */
  readonly command: Command
  /** The rule that fired. */
  readonly decision: Decision
}

/** What a rule about a call sees. */
export interface Input {
  readonly config: Config
  readonly state: State
  readonly call: Event
  readonly answer: Answer
}

export type Move = Omit<Step, "decision">
