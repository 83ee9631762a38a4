/** A machine is a table of rules. The first rule whose `when` holds decides, and the manual is printed from them. */
import type { Decision } from "../protocol/Decision.ts"

/** A rule as the manual shows it. */
export interface RuleInfo {
  /** The name that decisions give it. */
  readonly id: string
  /** When it applies, given that no rule above it does. */
  readonly given: string
  /** What it decides. */
  readonly outcome: string
  /** The section of the specification, as `revision/page#anchor`. */
  readonly spec: string
  /** Why, where real peers force a departure from the specification or it is silent. */
  readonly field?: string
}

export interface Rule<Input, Output> extends RuleInfo {
  readonly when: (input: Input) => boolean
  readonly decide: (input: Input) => Output
}

/** The `when` of a table's last rule, which makes the table total. */
export const otherwise = (): boolean => true

export const firstMatch = <Input, Output>(
  rules: ReadonlyArray<Rule<Input, Output>>,
  input: Input
): Rule<Input, Output> => {
  for (const rule of rules) if (rule.when(input)) return rule
  throw new Error("A rule table must end in a rule that always applies.")
}

export const decisionOf = ({ id, outcome, spec }: RuleInfo, evidence: string, sent?: string): Decision =>
  sent === undefined ? { rule: id, evidence, outcome, spec } : { rule: id, sent, evidence, outcome, spec }

/** The sections that rules cite. */
export const Spec = {
  negotiation: "2026-07-28/basic/versioning#protocol-version-negotiation",
  eras: "2026-07-28/basic/versioning#backward-compatibility-with-initialization-based-versions",
  matrix: "2026-07-28/basic/versioning#compatibility-matrix",
  meta: "2026-07-28/basic#meta",
  resultType: "2026-07-28/basic#resulttype",
  errors: "2026-07-28/basic#error-responses",
  stdio: "2026-07-28/basic/transports/stdio#backward-compatibility",
  exit: "2026-07-28/basic/transports/stdio#unexpected-termination",
  http: "2026-07-28/basic/transports/streamable-http#backward-compatibility",
  sending: "2026-07-28/basic/transports/streamable-http#sending-messages",
  versionHeader: "2026-07-28/basic/transports/streamable-http#protocol-version-header",
  validation: "2026-07-28/basic/transports/streamable-http#server-validation",
  sse: "2026-07-28/basic/transports/streamable-http#httpsse-transport-2024-11-05",
  timeouts: "2026-07-28/basic/patterns/cancellation#timeouts",
  authorization: "2026-07-28/basic/authorization#error-handling",
  handshake: "2025-11-25/basic/lifecycle#initialization",
  legacyNegotiation: "2025-11-25/basic/lifecycle#version-negotiation",
  legacyHeader: "2025-11-25/basic/transports#protocol-version-header",
  sessions: "2025-11-25/basic/transports#session-management",
  logging: "2025-11-25/server/utilities/logging#setting-log-level",
  subscriptions: "2025-11-25/server/resources#subscriptions",
  batching: "2025-03-26/basic#batching"
} as const
