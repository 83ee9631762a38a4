/** One call, through every run of answers and every verdict that it could be sent under. */
import { type Answer, Call, type Detection } from "mcp-negotiate/machines"
import { nothingRan } from "../laws/ResendLaws.ts"
import { configs, lettersOn } from "./Alphabet.ts"
import type { Model } from "./Walk.ts"

interface Node {
  readonly config: Detection.Config
  readonly state: Call.State
  readonly last: Call.Command["_tag"] | undefined
  /** Negotiations that did not come from a list of modern versions. */
  readonly negotiations: number
}

const isEnd = ({ last }: Node): boolean => last === "Deliver" || last === "Fail"

/** Each error comes with the request's id and without it, and a refusal's body may be unreadable. */
const answersOn = (kind: Detection.Traits["kind"]): ReadonlyArray<Answer> => [
  ...lettersOn(kind).flatMap(({ answer }) => (answer.error ? [answer, { ...answer, bare: true }] : [answer])),
  ...(kind === "stream"
    ? [{ fault: { kind: "closed", message: "exited" } } as const, { silence: true }]
    : [
        ...[401, 413, 429, 500].map((status) => ({ error: { code: -32603, message: "No session" }, http: { status } })),
        { error: { code: -32603, message: "Busy" }, http: { status: 429, retryAfterMs: 1000 } },
        { http: { status: 413 } },
        { http: { status: 400 }, bare: false }
      ])
]

/** No control yet, and one that is refused alike, refused with no id, served, and unanswered. */
const controlsOf = (answer: Answer): ReadonlyArray<Answer | undefined> =>
  answer.error === undefined || answer.bare
    ? [undefined]
    : [undefined, answer, { ...answer, bare: true }, { result: {} }, { silence: true }]

const events = (node: Node): ReadonlyArray<Call.Event> => {
  const { modern, legacy, traits } = node.config
  const terms = [
    ...modern.flatMap((version) =>
      [true, false].map((assumed) => ({ era: "modern", version, assumed, inSession: false }) as const)
    ),
    ...legacy
      .slice(0, 1)
      .flatMap((version) =>
        [traits.kind === "exchange", false].map(
          (inSession) => ({ era: "legacy", version, assumed: false, inSession }) as const
        )
      )
  ]
  return isEnd(node)
    ? []
    : terms.flatMap((term) =>
        answersOn(traits.kind).flatMap((answer) =>
          controlsOf(answer).map((control) => ({ ...term, method: "tools/call", answer, control }))
        )
      )
}

/** The manual's table of proofs, restated. Some count only if the terms then change. */
const proofOf = ({ era, answer, control }: Call.Event): "certain" | "if changed" | undefined => {
  const { result, error, http, fault, bare = error === undefined } = answer
  const status = http?.status ?? 0
  const isReserved = error?.code === -32022 || error?.code === -32020
  if (result !== undefined) return undefined
  if (fault !== undefined) return fault.kind === "unreachable" ? "certain" : undefined
  if (isReserved && (era === "modern" || status === 400 || error.data !== undefined)) return "certain"
  if (status === 429 && http?.retryAfterMs !== undefined) return "certain"
  if (bare && status >= 400 && status < 500) return status === 413 ? undefined : "certain"
  if (bare) return http === undefined && error !== undefined ? "if changed" : undefined
  return control === answer && status < 500 ? "if changed" : undefined
}

export const model = (step: typeof Call.step): Model<Node, Call.Event> => ({
  starts: configs.map((config) => ({
    setting: config,
    node: { config, state: Call.initial, last: undefined, negotiations: 0 }
  })),
  events,
  next: (before, event) => {
    const { config } = before
    const { answer } = event
    const { state, command, decision } = step(config, before.state, event)
    const prior = command._tag === "Renegotiate" ? command.prior : undefined
    const listed = prior?._tag === "Listed" ? prior.version : undefined
    const negotiations = before.negotiations + (prior === undefined || config.modern.includes(listed ?? "") ? 0 : 1)
    const resends = command._tag === "Retry" || command._tag === "Relist" || command._tag === "Renegotiate"
    const isConditional = command._tag === "Renegotiate" && command.unlessChanged !== undefined
    const proof = proofOf(event)
    const laws = {
      "a request runs at most once": !resends || proof === "certain" || (proof !== undefined && isConditional),
      "a request that may have run is never said not to have":
        proof !== undefined || command._tag !== "Fail" || !nothingRan.includes(command.failure._tag),
      "a handler's error costs no verdict that was borne out":
        proof !== undefined ||
        event.control?.result === undefined ||
        event.assumed ||
        (command._tag === "Fail" && !command.doubt),
      "a result is always delivered": (answer.result !== undefined) === (command._tag === "Deliver"),
      "it waits only on silence": (answer.silence === true) === (command._tag === "Wait"),
      "it renegotiates once for each call": negotiations <= 1,
      "it retries only at a version that the server listed":
        listed === undefined || JSON.stringify(answer.error?.data).includes(listed),
      "it never falls back after a modern error":
        prior?._tag !== "Refused" || ![-32020, -32021, -32022].includes(answer.error?.code ?? 0)
    }
    const node = command._tag === "Wait" ? before : { config, state, last: command._tag, negotiations }
    return { node, rules: [decision.rule], laws }
  },
  key: (node) => (isEnd(node) ? String(node.last) : JSON.stringify([node.state, node.negotiations])),
  name: ({ last }) => (last === "Deliver" ? "delivered" : last === "Fail" ? "failed" : "sent"),
  ending: { isEnd, isLastResort: () => false }
})
