/** What a frame is, and so which rules judge it next. */
import * as JsonRpc from "../../../protocol/JsonRpc.ts"
import * as Revision from "../../../protocol/Revision.ts"
import { otherwise, type Rule, Spec } from "../../Rule.ts"
import * as Acceptance from "../Acceptance.ts"
import { cancellation, type Frame, type FrameCommand, reject, type Rejection, requests } from "./Model.ts"

const { Code } = JsonRpc
const responses = "2025-11-25/basic#responses"

/** A frame as the kind that its rule's `when` has found it to be. */
const as = <Tag extends JsonRpc.Parsed["_tag"]>({ parsed }: Frame) => parsed as Extract<JsonRpc.Parsed, { _tag: Tag }>

const callOf = (frame: Frame): JsonRpc.Request | JsonRpc.Notification => as<"Request" | "Notification">(frame).message

const isCall = ({ parsed }: Frame): boolean => parsed._tag === "Request" || parsed._tag === "Notification"

const standsAlone = (frame: Frame): boolean => {
  const { _tag } = Acceptance.step(frame.config, callOf(frame), frame.headers).command
  return _tag === "Modern" || _tag === "Initialize"
}

/** A broken response carries one of our ids, and an error with that id would pass for the response to a request. */
const unreadable = ({ id, error, limit, response, status }: JsonRpc.Invalid): Rejection => ({
  _tag: "Refuse",
  status: status ?? (limit === "messageBytes" ? 413 : 400),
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

export const frameRules: ReadonlyArray<Rule<Frame, FrameCommand>> = [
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
    given: "A response that cannot be read, to a server with a legacy version, unless HTTP can have it sent again",
    outcome: "Fail the question that it was for. 400, or 413 past messageBytes, without its id",
    spec: responses,
    when: ({ config, parsed, headers }) =>
      parsed._tag === "Invalid" &&
      parsed.response === true &&
      config.legacy.length > 0 &&
      !(parsed.status === 429 && headers),
    decide: (frame) => {
      const invalid = as<"Invalid">(frame)
      const message = `The client's answer could not be read. ${invalid.status === 429 ? "It found no room within memoryBytes." : invalid.error.message}`
      const response = JsonRpc.error(invalid.id, { code: Code.InternalError, message })
      return { _tag: "Settle", response, refusal: unreadable(invalid) }
    }
  },
  {
    id: "frame.invalid",
    given: "Text that is not UTF-8, is no JSON-RPC message, or passes a limit",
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
