export type { Decision, Trace } from "../protocol/Decision.ts"
export type { Fault } from "../protocol/Fault.ts"
/** The table of protocol revisions. */
export * as Revision from "../public/Revision.ts"
/** Decides in which era and revision a server takes a message. */
export * as Acceptance from "./server/Acceptance.ts"
/** Decides whether a server takes a message on, given the work that it has. */
export * as Admission from "./server/Admission.ts"
/** Decides what an HTTP endpoint does with a request, before its body is read. */
export * as HttpAdmission from "./server/HttpAdmission.ts"
export type { Answer, HttpEvidence } from "./client/Answer.ts"
/** Decides what an answer to a call means, and whether to send the call again. */
export * as Call from "./client/Call.ts"
/** Decides which revision a client speaks with a server. */
export * as Detection from "./client/Detection.ts"
export type { Failure } from "./client/Failure.ts"
export type { Refusal } from "./server/Refusal.ts"
export type { RuleInfo } from "./Rule.ts"
/** Decides what a legacy session allows. */
export * as Session from "./server/Session.ts"
