/** One message of any kind, through every run of answers. Each renewal succeeds, which is the longest way. */
import { type Answer, Renewal } from "mcp-negotiate/machines"
import type { Model } from "./Walk.ts"

interface Node {
  readonly state: Renewal.State
  readonly message: Pick<Renewal.Event, "method" | "probed">
  readonly stopped: boolean
  /** The refusals so far: of credentials of its own as invalid, and for a scope. */
  readonly invalid: number
  readonly narrow: number
}

const narrow = 'Bearer error="insufficient_scope", scope="write"'
const error = { code: -32001, message: "Refused" }

const heads = [{ status: 200 }, { status: 500 }].concat(
  [401, 403].flatMap((status) => [undefined, "Bearer", narrow].map((challenge) => ({ status, challenge })))
)
const bodies: ReadonlyArray<Answer> = [{}, { error }, { error, bare: true }, { bare: false }, { result: {} }]
const answers: ReadonlyArray<Answer> = [
  { fault: { kind: "network", message: "broke" } },
  ...heads.flatMap((http) => bodies.map((body) => ({ http, ...body })))
]

const messages: ReadonlyArray<Node["message"]> = [
  ...["tools/call", "jobs/list", "tools/list", "server/discover", "initialize"].map((method) => ({ method })),
  ...[{ status: 401 }, { status: 403 }].map((http) => ({ method: "initialize", probed: { http } }))
]

export const model = (step: typeof Renewal.step): Model<Node, Renewal.Event> => ({
  starts: messages.map((message) => ({
    setting: message,
    node: { state: Renewal.initial, message, stopped: false, invalid: 0, narrow: 0 }
  })),
  events: ({ stopped, message }) =>
    stopped ? [] : answers.flatMap((answer) => [false, true].map((borrowed) => ({ ...message, answer, borrowed }))),
  next: (before, event) => {
    const { state, command, decision } = step(before.state, event)
    const { answer, method, probed, borrowed } = event
    const { status, challenge } = answer.http ?? {}
    const resends = command._tag === "Renew" && command.resend
    const isNarrow = challenge === narrow
    const isInvalid = status === 401 && !isNarrow
    const mayBeHandlers = answer.bare === false || (answer.error !== undefined && answer.bare !== true)
    const mayHaveRun = answer.result !== undefined || (mayBeHandlers && challenge === undefined)
    const isFirst = before.state.resends === 0
    const laws = {
      "a request runs at most once": !resends || !mayHaveRun || (method !== "tools/call" && method !== "jobs/list"),
      "credentials are renewed only for 401 or a missing scope": command._tag === "Stop" || isInvalid || isNarrow,
      "a first 401 from no handler is tried once more": resends || !isFirst || !isInvalid || mayHaveRun || !!probed,
      "credentials that were just renewed are not renewed again":
        !resends || !isInvalid || !!borrowed || before.invalid === 0,
      "a step-up is tried only twice": !resends || !isNarrow || before.narrow < 2,
      "a 401 never makes a server look legacy": !resends || !isInvalid || probed?.http?.status !== 401
    }
    const node = {
      ...before,
      state,
      stopped: !resends,
      invalid: Math.min(before.invalid + Number(isInvalid), 1),
      narrow: Math.min(before.narrow + Number(isNarrow), 2)
    }
    return { node, rules: [decision.rule], laws }
  },
  key: (node) => (node.stopped ? "stopped" : JSON.stringify(node)),
  name: ({ stopped }) => (stopped ? "stopped" : "open")
})
