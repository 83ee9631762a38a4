/** An event stream of either kind, through every run of connections. */
import { type Answer, Resumption } from "mcp-negotiate/machines"
import type { Model } from "./Walk.ts"

interface Node {
  readonly state: Resumption.State
  readonly stopped: boolean
  /** Whether the next connection is a GET. */
  readonly resumed: boolean
  readonly opened: boolean
}

const refusals: ReadonlyArray<Answer> = [
  ...[404, 405, 429, 503].map((status) => ({ http: { status } })),
  { http: { status: 429, retryAfterMs: 60_000 } },
  { http: { status: 400 }, error: { code: -32600, message: "Refused" }, bare: true },
  { fault: { kind: "network", message: "broke" } }
]

const ends: ReadonlyArray<Resumption.Event> = [
  ...refusals.map((answer) => ({ answer, streamed: false })),
  ...[undefined, {}, { lastEventId: "1" }, { retryMs: 0 }].map((events) => ({
    answer: { http: { status: 200 } },
    streamed: true,
    events
  })),
  { answer: { http: { status: 200 }, result: {} }, streamed: true, events: {} }
]

export const model = (step: typeof Resumption.step): Model<Node, Resumption.Event> => ({
  starts: (["reply", "standing"] as const).map((kind) => ({
    setting: kind,
    node: { state: Resumption.initial(kind), stopped: false, resumed: false, opened: false }
  })),
  events: ({ stopped }) => (stopped ? [] : ends),
  next: (before, event) => {
    const { state, command, decision } = step(before.state, event)
    const isReply = before.state.kind === "reply"
    const isStop = command._tag === "Stop"
    const laws = {
      "a refused GET is never taken for the call's refusal":
        !isStop || !isReply || !before.resumed || (command.answer.http?.status ?? 200) === 200,
      "a result is always delivered": !isReply || !event.answer.result || (isStop && !!command.answer.result),
      "a reply is resumed only from an event id": isStop || !isReply || state.lastEventId !== undefined,
      "a session is lost only if its stream was once open": !isStop || !command.lost || before.opened,
      "it connects at most four times a second": isStop || command.ms >= 250,
      "it waits as long as Retry-After asks": isStop || command.ms >= (event.answer.http?.retryAfterMs ?? 0)
    }
    const node = { state, stopped: isStop, resumed: true, opened: before.opened || event.streamed }
    return { node, rules: [decision.rule], laws }
  },
  key: (node) => (node.stopped ? "stopped" : JSON.stringify(node)),
  name: ({ stopped }) => (stopped ? "stopped" : "open")
})
