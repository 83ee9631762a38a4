export type { Decision, Trace } from "../protocol/Decision.ts"
export type { Fault } from "../protocol/Fault.ts"
/** The table of protocol revisions. */
export * as Revision from "../public/Revision.ts"
/** Decides in which era and revision a server takes a message. */
export * as Acceptance from "./Acceptance.ts"
export type { Answer, HttpEvidence } from "./Answer.ts"
/** Decides what an answer to a call means, and whether to send the call again. */
export * as Call from "./Call.ts"
/** Decides which revision a client speaks with a server. */
export * as Detection from "./Detection.ts"
export type { Failure } from "./Failure.ts"
export type { Refusal } from "./Refusal.ts"
export type { RuleInfo } from "./Rule.ts"
/** Decides what a legacy session allows. */
export * as Session from "./Session.ts"
