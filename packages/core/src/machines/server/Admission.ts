/**
 * Admission: whether a server takes a message on, whatever its version.
 *
 * `frame` judges what was read, before acceptance and the session rules see it. Once they have passed a message,
 * `request` or `notification` judges it against the work that the server already has. `handshake` follows an
 * `initialize`, and decides whether it leaves a session. `outage` answers for any of them when the session store fails.
 * The machine has no state: each event says how things stand.
 */
import type { Headers } from "../../protocol/Headers.ts"
import * as JsonRpc from "../../protocol/JsonRpc.ts"
import { type Limits, overLimit } from "../../protocol/Limits.ts"
import * as Revision from "../../protocol/Revision.ts"
import { otherwise, type Rule, type RuleInfo, Spec } from "../Rule.ts"
import * as Acceptance from "./Acceptance.ts"
import { type Refusal, refuse } from "./Refusal.ts"
import { ruleOn, type Ruling } from "./Ruling.ts"

/** The revisions that a server speaks, and how much it takes on. */
export interface Config extends Acceptance.Config {
  /** The bounds on its work and its sessions. */
  readonly limits: Pick<Limits, "inFlight" | "sessions">
}

/** A refusal, and whom it answers. */
export interface Rejection extends Refusal {
  /** The id of the error. Undefined for a notification or a response, which only HTTP can refuse aloud. */
  readonly id: JsonRpc.Id | null | undefined
}

/** Something that was read from a client. */
export interface Frame {
  /** The server's settings. */
  readonly config: Config
  /** What it holds. */
  readonly parsed: JsonRpc.Parsed
  /** Given on HTTP only. */
  readonly headers: Headers | undefined
  /** Whether it is an item of a batch. */
  readonly batched: boolean
}

/** Where a frame goes. */
export type FrameCommand =
  /** Ask the acceptance rules. */
  | { readonly _tag: "Accept"; readonly message: JsonRpc.Request | JsonRpc.Notification }
  /** Stop this request of the stream. */
  | { readonly _tag: "Cancel"; readonly id: unknown }
  /** Ask the session rules, and end the question that the response is for. A `refusal` is sent whatever they say. */
  | { readonly _tag: "Settle"; readonly response: JsonRpc.Response; readonly refusal?: Rejection }
  /** Ask the session rules, and then judge each item as a frame. */
  | { readonly _tag: "Split"; readonly items: ReadonlyArray<JsonRpc.Single> }
  | Rejection

/** An accepted message, and the work that the server already has. */
export interface Load<Message> {
  /** The server's settings. */
  readonly config: Config
  /** The message. */
  readonly message: Message
  /** Whether it came on Streamable HTTP. */
  readonly onHttp: boolean
  /** Its stream or its session. Undefined on HTTP outside a session. */
  readonly group: string | undefined
  /** Whether the server is shutting down. */
  readonly draining: boolean
  /** How many requests its group has in flight. For a notification, how many notifications its sender has. */
  readonly inFlight: number
  /** Whether a request's id is that of one in flight. */
  readonly duplicate?: boolean | undefined
}

/** What to do with a request. One that is `detached` runs on when its client disconnects. */
export type RequestCommand = { readonly _tag: "Run"; readonly detached: boolean } | Rejection

/** What to do with a notification. */
export type NotificationCommand =
  /** Stop this request, on whichever replica has it. */
  | { readonly _tag: "Cancel"; readonly group: string; readonly id: unknown }
  | { readonly _tag: "Ignore" }
  /** Take it in. One that is `lifecycle` is the library's own business, and no listener of the user's gets it. */
  | { readonly _tag: "Hear"; readonly lifecycle: boolean }
  | Rejection

/** An accepted `initialize`, at one point on its way. */
export interface Handshake {
  /** The server's settings. */
  readonly config: Config
  /** The request's id. */
  readonly id: JsonRpc.Id
  /** It is `asked`; the store has then `stored` its session or is `full`; at last it is `answered` or has `failed`. */
  readonly phase: "asked" | "stored" | "full" | "answered" | "failed"
  /** Whether the server is shutting down. */
  readonly draining: boolean
}

/** What becomes of the session that an `initialize` asks for. */
export type HandshakeCommand = { readonly _tag: "Keep" } | { readonly _tag: "Drop" } | Rejection

const { Code } = JsonRpc
const cancellation = "2025-11-25/basic/utilities/cancellation#behavior-requirements"
const requests = "2025-11-25/basic#requests"
const notifications = "2025-11-25/basic#notifications"
const responses = "2025-11-25/basic#responses"
const shutdown = "2025-11-25/basic/lifecycle#shutdown"

const reject = (id: Rejection["id"], ...why: Parameters<typeof refuse>): Rejection => ({ ...refuse(...why), id })

/** A frame as the kind that its rule's `when` has found it to be. */
const as = <Tag extends JsonRpc.Parsed["_tag"]>({ parsed }: Frame) => parsed as Extract<JsonRpc.Parsed, { _tag: Tag }>

const callOf = (frame: Frame): JsonRpc.Request | JsonRpc.Notification => as<"Request" | "Notification">(frame).message

const isCall = ({ parsed }: Frame): boolean => parsed._tag === "Request" || parsed._tag === "Notification"

const standsAlone = (frame: Frame): boolean => {
  const { _tag } = Acceptance.step(frame.config, callOf(frame), frame.headers).command
  return _tag === "Modern" || _tag === "Initialize"
}

/** A broken response carries one of our ids, and an error with that id would pass for the response to a request. */
const unreadable = ({ id, error, limit, response }: JsonRpc.Invalid): Rejection => ({
  _tag: "Refuse",
  status: limit === "messageBytes" ? 413 : 400,
  error,
  id: response === true ? null : id
})

const legacyOnly = ({ config }: Frame, what: string, id: null | undefined): Rejection => {
  const versions = Revision.versions(config.modern).join(", ")
  return reject(
    id,
    400,
    Code.InvalidRequest,
    `This server speaks only ${versions}, in which a client sends no ${what}.`
  )
}

const frameRules: ReadonlyArray<Rule<Frame, FrameCommand>> = [
  {
    id: "frame.cancel",
    given: "notifications/cancelled on a stream, where it names a request of either era and need not say which",
    outcome: "Stop that request",
    spec: cancellation,
    when: ({ parsed, headers }) =>
      parsed._tag === "Notification" && headers === undefined && parsed.message.method === "notifications/cancelled",
    decide: (frame) => ({ _tag: "Cancel", id: callOf(frame).params?.requestId })
  },
  {
    id: "frame.unbatchable",
    given: "An item of a batch that would be accepted as initialize or as a modern message",
    outcome: "-32600 for that item",
    spec: Spec.batching,
    when: (frame) => frame.batched && isCall(frame) && standsAlone(frame),
    decide: ({ parsed }) =>
      reject(
        parsed._tag === "Request" ? parsed.message.id : undefined,
        400,
        Code.InvalidRequest,
        "initialize and modern requests cannot be part of a batch."
      )
  },
  {
    id: "frame.call",
    given: "A request or a notification",
    outcome: "Ask the acceptance rules",
    spec: requests,
    when: isCall,
    decide: (frame) => ({ _tag: "Accept", message: callOf(frame) })
  },
  {
    id: "frame.broken-response",
    given: "A response that cannot be read, to a server with a legacy version",
    outcome: "Fail the question that it was for. 400, or 413 past messageBytes, with a null id",
    spec: responses,
    when: ({ config, parsed }) => parsed._tag === "Invalid" && parsed.response === true && config.legacy.length > 0,
    decide: (frame) => {
      const invalid = as<"Invalid">(frame)
      const message = `The client's answer could not be read. ${invalid.error.message}`
      const response = JsonRpc.error(invalid.id, { code: Code.InternalError, message })
      return { _tag: "Settle", response, refusal: unreadable(invalid) }
    }
  },
  {
    id: "frame.invalid",
    given: "Text that is no JSON-RPC message, or that passes a limit",
    outcome: "400, or 413 past messageBytes, with -32700 or -32600",
    spec: Spec.errors,
    when: ({ parsed }) => parsed._tag === "Invalid",
    decide: (frame) => unreadable(as<"Invalid">(frame))
  },
  {
    id: "frame.modern-only",
    given: "A response or a batch, to a modern-only server",
    outcome: "400, -32600, naming our versions",
    spec: Spec.sending,
    when: ({ config }) => config.legacy.length === 0,
    decide: (frame) =>
      frame.parsed._tag === "Batch" ? legacyOnly(frame, "batches", null) : legacyOnly(frame, "responses", undefined)
  },
  {
    id: "frame.response",
    given: "A response, to a server with a legacy version",
    outcome: "Ask the session rules, and give it to the question that it is for",
    spec: responses,
    when: ({ parsed }) => parsed._tag === "Response",
    decide: (frame) => ({ _tag: "Settle", response: as<"Response">(frame).message })
  },
  {
    id: "frame.batch",
    given: "A batch, to a server with a legacy version",
    outcome: "Ask the session rules, and then judge each item",
    spec: Spec.batching,
    when: otherwise,
    decide: (frame) => ({ _tag: "Split", items: as<"Batch">(frame).items })
  }
]

const shuttingDown = (id: JsonRpc.Id): Rejection =>
  reject(id, 503, Code.InternalError, "The server is shutting down, and did not run the request.")

const isFull = ({ config, inFlight }: Load<unknown>): boolean => inFlight >= config.limits.inFlight

const requestRules: ReadonlyArray<Rule<Load<JsonRpc.Request>, RequestCommand>> = [
  {
    id: "request.draining",
    given: "A request while the server shuts down",
    outcome: "503, -32603",
    spec: shutdown,
    when: ({ draining }) => draining,
    decide: ({ message }) => shuttingDown(message.id)
  },
  {
    id: "request.duplicate",
    given: "A request whose id is already in flight on its stream or in its session",
    outcome: "409, -32600, with a null id so that it cannot pass for the first one's response",
    spec: requests,
    when: ({ duplicate }) => duplicate === true,
    decide: ({ message }) =>
      reject(null, 409, Code.InvalidRequest, `A request with id ${JSON.stringify(message.id)} is already in flight.`)
  },
  {
    id: "request.too-many",
    given: "A request whose stream or session has reached the inFlight limit",
    outcome: "429, -32603",
    spec: requests,
    when: isFull,
    decide: ({ config, message }) =>
      reject(message.id, 429, Code.InternalError, overLimit("The request", "inFlight", config.limits))
  },
  {
    id: "request.in-session",
    given: "A request in a legacy session on HTTP",
    outcome: "Run it, even if its client disconnects",
    spec: "2025-11-25/basic/transports#sending-messages-to-the-server",
    when: ({ onHttp, group }) => onHttp && group !== undefined,
    decide: () => ({ _tag: "Run", detached: true })
  },
  {
    id: "request.run",
    given: "A request on a stream, or on HTTP outside a session",
    outcome: "Run it for as long as its client is connected",
    spec: requests,
    when: otherwise,
    decide: () => ({ _tag: "Run", detached: false })
  }
]

const notificationRules: ReadonlyArray<Rule<Load<JsonRpc.Notification>, NotificationCommand>> = [
  {
    id: "notification.cancel",
    given: "notifications/cancelled in a session",
    outcome: "Stop that request of the session",
    spec: cancellation,
    when: ({ message, group }) => message.method === "notifications/cancelled" && group !== undefined,
    decide: ({ message, group }) => ({ _tag: "Cancel", group: group as string, id: message.params?.requestId })
  },
  {
    id: "notification.stray-cancel",
    given: "notifications/cancelled on HTTP outside a session, where an id could be any client's",
    outcome: "202, and stop nothing",
    spec: cancellation,
    when: ({ message }) => message.method === "notifications/cancelled",
    decide: () => ({ _tag: "Ignore" })
  },
  {
    id: "notification.too-many",
    given:
      "A notification on HTTP whose session or caller has reached the inFlight limit with those still being handled",
    outcome: "429, -32603",
    spec: notifications,
    // A stream is held up by its notifications, but over HTTP their sender can leave and send more.
    when: (load) => load.onHttp && isFull(load),
    decide: ({ config }) =>
      reject(undefined, 429, Code.InternalError, overLimit("The notification", "inFlight", config.limits))
  },
  {
    id: "notification.initialized",
    given: "notifications/initialized",
    outcome: "Take it, and do not call onNotification",
    spec: Spec.handshake,
    when: ({ message }) => message.method === "notifications/initialized",
    decide: () => ({ _tag: "Hear", lifecycle: true })
  },
  {
    id: "notification.hear",
    given: "Any other notification, even while the server shuts down",
    outcome: "Give it to onNotification",
    spec: notifications,
    when: otherwise,
    decide: () => ({ _tag: "Hear", lifecycle: false })
  }
]

const handshakeRules: ReadonlyArray<Rule<Handshake, HandshakeCommand>> = [
  {
    id: "handshake.draining",
    given: "initialize while the server shuts down",
    outcome: "503, -32603, before a session is stored",
    spec: shutdown,
    when: ({ phase, draining }) => phase === "asked" && draining,
    decide: ({ id }) => shuttingDown(id)
  },
  {
    id: "handshake.full",
    given: "initialize when the store has reached the sessions limit",
    outcome: "503, -32603",
    spec: Spec.sessions,
    when: ({ phase }) => phase === "full",
    decide: ({ config, id }) =>
      reject(id, 503, Code.InternalError, overLimit("One more session", "sessions", config.limits))
  },
  {
    id: "handshake.failed",
    given: "initialize that ends in an error or is cancelled",
    outcome: "Drop its session. A stream keeps the one that it had before",
    spec: Spec.handshake,
    when: ({ phase }) => phase === "failed",
    decide: () => ({ _tag: "Drop" })
  },
  {
    id: "handshake.keep",
    given: "initialize that is under way or has its result",
    outcome: "Keep its session",
    spec: Spec.handshake,
    when: otherwise,
    decide: () => ({ _tag: "Keep" })
  }
]

const outageRules: ReadonlyArray<Rule<Rejection["id"], Rejection>> = [
  {
    id: "outage.store",
    given: "A message that needs its session, while the session store cannot be reached",
    outcome: "503, -32603. It is never 404, which would make clients give up their sessions",
    spec: Spec.sessions,
    when: otherwise,
    decide: (id) =>
      reject(
        id,
        503,
        Code.InternalError,
        "The server cannot reach its sessions just now, and did not run the request. Try again."
      )
  }
]

/** Every rule, table by table. */
export const rules: ReadonlyArray<RuleInfo> = [
  ...frameRules,
  ...requestRules,
  ...notificationRules,
  ...handshakeRules,
  ...outageRules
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
