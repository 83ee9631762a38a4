/** Whether the server can take on the work of an accepted message, as things stand. */
import * as JsonRpc from "../../../protocol/JsonRpc.ts"
import { overLimit } from "../../../protocol/Limits.ts"
import { otherwise, type Rule, Spec } from "../../Rule.ts"
import {
  cancellation,
  type Handshake,
  type HandshakeCommand,
  type Load,
  type NotificationCommand,
  reject,
  type Rejection,
  type RequestCommand,
  requests
} from "./Model.ts"

const { Code } = JsonRpc
const notifications = "2025-11-25/basic#notifications"
const shutdown = "2025-11-25/basic/lifecycle#shutdown"

const shuttingDown = (id: JsonRpc.Id): Rejection =>
  reject(id, 503, Code.InternalError, "The server is shutting down, and did not run the request.")

const isFull = ({ config, inFlight }: Load<unknown>): boolean => inFlight >= config.limits.inFlight

export const requestRules: ReadonlyArray<Rule<Load<JsonRpc.Request>, RequestCommand>> = [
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
    given: "A request whose id is already in flight on its stream or in its POST",
    outcome: "409, -32600, without its id so that it cannot pass for the first one's response",
    spec: requests,
    field:
      "Some hosts give every request one id. On separate POSTs both run, and a cancellation of that id stops neither.",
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

export const notificationRules: ReadonlyArray<Rule<Load<JsonRpc.Notification>, NotificationCommand>> = [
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

export const handshakeRules: ReadonlyArray<Rule<Handshake, HandshakeCommand>> = [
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

export const outageRules: ReadonlyArray<Rule<Rejection["id"], Rejection>> = [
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
