/** One step of a negotiation: which rule fired, on what evidence, and with what outcome. Never holds a credential. */
export interface Decision {
  /** The rule's id, as listed in the manual. */
  readonly rule: string
  /** The message that was being answered, if any, such as "server/discover 2026-07-28". */
  readonly sent?: string
  /** What was observed. It may quote a peer. */
  readonly evidence: string
  /** What the rule made of it. */
  readonly outcome: string
  /** The section of the specification, as `revision/page#anchor`. */
  readonly spec: string
}

/** The decisions that led to a verdict or an error, oldest first. */
export type Trace = ReadonlyArray<Decision>
