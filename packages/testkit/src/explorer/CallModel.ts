/** One call, through every run of answers and every verdict that it could be sent under. */
import { type Answer, Call, type Detection } from "mcp-negotiate/machines"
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

const answersOn = (kind: Detection.Traits["kind"]): ReadonlyArray<Answer> => [
  ...lettersOn(kind).map(({ answer }) => answer),
  ...(kind === "stream" ? [{ fault: { kind: "closed", message: "exited" } } as const, { silence: true }] : [])
]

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
    : terms.flatMap((term) => answersOn(traits.kind).map((answer) => ({ ...term, method: "tools/call", answer })))
}

/** Whether an answer shows that no handler ran, by its status or by a code that is given only before one does. */
const cameBeforeExecution = ({ result, error, http, fault }: Answer): boolean =>
  result === undefined &&
  fault === undefined &&
  ((http !== undefined && http.status >= 400 && http.status < 500) ||
    [-32022, -32020, -32600, -32601, -32602].includes(error?.code ?? 0))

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
    const laws = {
      "a request runs at most once": !resends || cameBeforeExecution(answer),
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
