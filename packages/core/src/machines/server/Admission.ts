/**
 * Admission: whether a server takes a message on, whatever its version.
 *
 * `frame` judges what was read, before acceptance and the session rules see it. Once they have passed a message,
 * `request` or `notification` judges it against the work that the server already has. `handshake` follows an
 * `initialize`, and decides whether it leaves a session. `outage` answers for any of them when the session store fails.
 * `memory` is asked whenever something more is to be held for a client. The machine has no state: each event says how things stand.
 */
import type * as JsonRpc from "../../protocol/JsonRpc.ts"
import type { RuleInfo } from "../Rule.ts"
import { frameRules } from "./admission/FrameRules.ts"
import { memoryRules } from "./admission/MemoryRules.ts"
import type {
  Demand,
  MemoryCommand,
  Frame,
  FrameCommand,
  Handshake,
  HandshakeCommand,
  Load,
  NotificationCommand,
  Rejection,
  RequestCommand
} from "./admission/Model.ts"
import { handshakeRules, notificationRules, outageRules, requestRules } from "./admission/WorkRules.ts"
import { ruleOn, type Ruling } from "./Ruling.ts"

export type {
  Config,
  Demand,
  Frame,
  FrameCommand,
  Handshake,
  HandshakeCommand,
  Load,
  MemoryCommand,
  NotificationCommand,
  Rejection,
  RequestCommand
} from "./admission/Model.ts"

/** Every rule, table by table. */
export const rules: ReadonlyArray<RuleInfo> = [
  ...frameRules,
  ...requestRules,
  ...notificationRules,
  ...handshakeRules,
  ...outageRules,
  ...memoryRules
]

/** Judges what was read. */
export const frame = (event: Frame): Ruling<FrameCommand> => ruleOn(frameRules, event)

/** Judges an accepted request. */
export const request = (event: Load<JsonRpc.Request>): Ruling<RequestCommand> => ruleOn(requestRules, event)

/** Judges an accepted notification. */
export const notification = (event: Load<JsonRpc.Notification>): Ruling<NotificationCommand> =>
  ruleOn(notificationRules, event)

/** Judges an accepted `initialize`, at each point on its way. */
export const handshake = (event: Handshake): Ruling<HandshakeCommand> => ruleOn(handshakeRules, event)

/** Answers the message with this id, when the session store has failed it. */
export const outage = (id: Rejection["id"]): Ruling<Rejection> => ruleOn(outageRules, id)

/** Judges a wish to hold more memory. */
export const memory = (event: Demand): Ruling<MemoryCommand> => ruleOn(memoryRules, event)
