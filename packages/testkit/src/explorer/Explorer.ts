/**
 * Checks the pure machines exhaustively: every state that they can reach over a finite alphabet of events, late and
 * reordered ones included, against laws that are stated apart from their rules.
 *
 * Each function walks our machine, or a `step` of your own with the same signature, such as a wrapper that adds a rule.
 */
import { Acceptance, Call, Detection, Session } from "mcp-negotiate/machines"
import * as CallModel from "./CallModel.ts"
import * as DetectionModel from "./DetectionModel.ts"
import * as ServerModels from "./ServerModels.ts"
import { type Report, walk } from "./Walk.ts"

export type { Edge, Report, Violation } from "./Walk.ts"

/** Walks era detection, in every mode and on every kind of transport. */
export const detection = (step: typeof Detection.step = Detection.step): Report => walk(DetectionModel.model(step))

/** Walks the rules for the answers to one call. */
export const call = (step: typeof Call.step = Call.step): Report => walk(CallModel.model(step))

/** Walks version acceptance, for a server of either era or both, and for one that is ahead of its clients. */
export const acceptance = (step: typeof Acceptance.step = Acceptance.step): Report =>
  walk(ServerModels.acceptance(step))

/** Walks the legacy session rules, on a stream and on HTTP with and without sessions. */
export const session = (step: typeof Session.step = Session.step): Report => walk(ServerModels.session(step))
