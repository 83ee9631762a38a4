export type { Decision, Trace } from "../protocol/Decision.ts"
export type { Implementation, LogLevel } from "../protocol/Envelope.ts"
export type { Fault } from "../protocol/Fault.ts"
export type { Headers } from "../protocol/Headers.ts"
export type { JsonObject } from "../protocol/JsonRpc.ts"
export { defaultLimits, type Limits } from "../protocol/Limits.ts"
/** Reads a response or an HTTP reply into the `Answer` that a client's machines take. */
export * as Evidence from "../public/Evidence.ts"
/** Reads and builds JSON-RPC messages. */
export * as JsonRpc from "../public/JsonRpc.ts"
/** Shapes results and errors for a revision. */
export * as Translate from "../public/Translate.ts"
/** Words a client's messages for a revision, with their HTTP headers. */
export * as Wording from "../public/Wording.ts"
/** The table of protocol revisions. */
export * as Revision from "../public/Revision.ts"
/** Decides in which era and revision a server takes a message. */
export * as Acceptance from "./server/Acceptance.ts"
/** Decides everything about a client's connection: its verdict, its session and its calls. */
export * as Agreement from "./client/Agreement.ts"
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
/** Decides when a client gets new credentials, and whether it then sends a message again. */
export * as Renewal from "./client/Renewal.ts"
/** Decides when a legacy client opens an event stream again. */
export * as Resumption from "./client/Resumption.ts"
export type { RuleInfo } from "./Rule.ts"
export type { Ruling } from "./server/Ruling.ts"
/** Decides what a legacy session allows. */
export * as Session from "./server/Session.ts"
