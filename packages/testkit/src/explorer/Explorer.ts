/**
 * Checks the pure machines exhaustively: every state that they can reach over a finite alphabet of events, late and
 * reordered ones included, against laws that are stated apart from their rules.
 *
 * Each function walks our machine, or a `step` of your own with the same signature, such as a wrapper that adds a rule.
 */
import {
  Acceptance,
  Admission,
  Agreement,
  Call,
  Detection,
  Renewal,
  Resumption,
  HttpAdmission,
  Session
} from "mcp-negotiate/machines"
import * as AdmissionModels from "./AdmissionModels.ts"
import * as AgreementModel from "./AgreementModel.ts"
import * as CallModel from "./CallModel.ts"
import * as DetectionModel from "./DetectionModel.ts"
import * as MemoryModel from "./MemoryModel.ts"
import * as RenewalModel from "./RenewalModel.ts"
import * as ResumptionModel from "./ResumptionModel.ts"
import * as ServerModels from "./ServerModels.ts"
import { type Report, walk } from "./Walk.ts"

export type { Edge, Report, Violation } from "./Walk.ts"

/** Walks era detection, in every mode and on every kind of transport. */
export const detection = (step: typeof Detection.step = Detection.step): Report => walk(DetectionModel.model(step))

/** Walks the rules for the answers to one call. */
export const call = (step: typeof Call.step = Call.step): Report => walk(CallModel.model(step))

/** Walks a client's whole connection, with overlapping calls, restarts and lost sessions. */
export const agreement = (step: typeof Agreement.step = Agreement.step): Report => walk(AgreementModel.model(step))

/** Walks the rules for opening an event stream again. */
export const resumption = (step: typeof Resumption.step = Resumption.step): Report => walk(ResumptionModel.model(step))

/** Walks the rules for getting new credentials. */
export const renewal = (step: typeof Renewal.step = Renewal.step): Report => walk(RenewalModel.model(step))

/** Walks version acceptance, for a dual-era, a modern-only and a legacy-only server. */
export const acceptance = (step: typeof Acceptance.step = Acceptance.step): Report =>
  walk(ServerModels.acceptance(step))

/** Walks the legacy session rules, on a stream and on HTTP with and without sessions. */
export const session = (step: typeof Session.step = Session.step): Report => walk(ServerModels.session(step))

/** Walks the admission of messages, on a stream and on HTTP, as work piles up and the server shuts down. */
export const admission = (
  steps: Pick<typeof Admission, "frame" | "request" | "notification" | "handshake" | "outage"> = Admission
): Report => walk(AdmissionModels.admission(steps))

/** Walks the memory rules, as two clients fill a budget. */
export const memory = (step: typeof Admission.memory = Admission.memory): Report => walk(MemoryModel.model(step))

/** Walks the admission of HTTP requests, in every era, with and without sessions and HTTP+SSE. */
export const httpAdmission = (step: typeof HttpAdmission.step = HttpAdmission.step): Report =>
  walk(AdmissionModels.httpAdmission(step))
