/** The finite set of answers that the client's machines are walked over: one of each kind that a rule tells apart. */
import { type Answer, Detection, Revision } from "mcp-negotiate/machines"
import * as Spec from "../Spec.ts"

export const [modern, future] = [Spec.firstModern, Spec.unpublished(5)]
export const [legacy, older] = ["2025-11-25", "2025-03-26"]
const [next, ancient] = [Spec.unpublished(1), "2023-01-01"]

/** An answer, with what the specification makes of it. The laws read this, and never the machine's own predicates. */
export interface Letter {
  readonly answer: Answer
  /** The versions that it names. */
  readonly names: ReadonlyArray<string>
  /** Whether it is a discover result or a modern error. */
  readonly isModern: boolean
}

const plain = (answer: Answer, ...names: ReadonlyArray<string>): Letter => ({ answer, names, isModern: false })
const failing = (code: number, message = "Refused", data?: unknown): Answer => ({ error: { code, message, data } })

const lists = [[modern], [next, modern], [older], [future], [future, legacy], []]

const messages: ReadonlyArray<Letter> = [
  ...lists.flatMap((names) => [
    { answer: { result: { resultType: "complete", supportedVersions: names } }, names, isModern: true },
    { answer: failing(-32022, "Unsupported", { supported: names }), names, isModern: true }
  ]),
  ...[-32020, -32021].map((code) => ({ answer: failing(code), names: [], isModern: true })),
  ...[legacy, older, ancient, modern].map((protocolVersion) => plain({ result: { protocolVersion } }, protocolVersion)),
  plain(failing(-32601)),
  plain(failing(-32603)),
  plain(failing(-32602, "Unsupported protocol version")),
  plain(failing(-32602, "Refused", { supported: [older] }), older),
  plain({ unreadable: { message: "Too large.", limit: "messageBytes" } }),
  plain({ unreadable: { message: "Broken." } })
]

const onHttp: ReadonlyArray<Letter> = [
  ...messages.map((letter) => ({
    ...letter,
    answer: { ...letter.answer, http: { status: letter.answer.error ? 400 : 200 } }
  })),
  plain({ ...failing(-32601), http: { status: 404 } }),
  plain({ ...failing(-32603), http: { status: 200 } }),
  ...[202, 302, 400, 401, 404, 429, 500, 503].map((status) => plain({ http: { status } })),
  plain({ http: { status: 429, retryAfterMs: 3_600_000 } }),
  plain({ http: { status: 200, foreignContent: "text/html" } }),
  ...(["unreachable", "network", "opaque"] as const).map((kind) => plain({ fault: { kind, message: kind } }))
]

export const lettersOn = (kind: Detection.Traits["kind"]): ReadonlyArray<Letter> =>
  kind === "stream" ? messages : onHttp

const traits: ReadonlyArray<Partial<Detection.Traits>> = [
  { kind: "stream", restartable: true },
  { kind: "stream", restartable: false },
  { kind: "exchange", fallback: true },
  { kind: "exchange", credentials: true }
]

const settings: ReadonlyArray<Detection.Settings> = [
  ...["auto", "modern", "legacy", modern, older].map((mode) => ({ mode })),
  { opening: "lazy" }
]

/** Every mode on every kind of transport, for a client with two revisions of each era. */
export const configs: ReadonlyArray<Detection.Config> = settings.flatMap((setting) =>
  traits.map((trait) =>
    Detection.configure({
      ...setting,
      traits: trait,
      revisions: [Revision.later({ version: next }), modern, legacy, older]
    })
  )
)
