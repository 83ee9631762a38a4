/** The memory rules, as two clients fill a budget and empty it again. */
import type { Admission } from "mcp-negotiate/machines"
import type { Model } from "./Walk.ts"

const small = 256 * 1024
const limit = 64 * small

/** What each of two clients holds. */
type Node = readonly [number, number]

type Event = { readonly client: 0 | 1 } & (
  | { readonly leaves: true }
  | Pick<Admission.Demand, "bytes" | "use" | "mayWait">
)

const demands = [small, 8 * small, 44 * small, 45 * small].flatMap((bytes) =>
  (["reading", "work", "reply"] as const).flatMap((use) => [false, true].map((mayWait) => ({ bytes, use, mayWait })))
)

const events = ([0, 1] as const).flatMap((client): ReadonlyArray<Event> => [
  { client, leaves: true },
  ...demands.map((demand) => ({ client, ...demand }))
])

const holding = (node: Node, client: 0 | 1, bytes: number): Node => (client === 0 ? [bytes, node[1]] : [node[0], bytes])

export const model = (step: typeof Admission.memory): Model<Node, Event> => ({
  starts: [{ setting: { limit }, node: [0, 0] }],
  events: () => events,
  next: (node, event) => {
    if ("leaves" in event) return { node: holding(node, event.client, 0), rules: [], laws: {} }
    const { client, bytes, use, mayWait } = event
    const [used, held] = [node[0] + node[1], node[client]]
    const { command, rule } = step({ limit, used, held, bytes, more: bytes, use, mayWait })
    const takes = command._tag === "Take"
    const status = command._tag === "Refuse" ? command.status : undefined
    const message = command._tag === "Refuse" ? command.error.message : ""
    const alone = step({ limit, used: 0, held: 0, bytes, more: bytes, use, mayWait }).command
    const laws = {
      "what is held stays within the budget": !takes || used + bytes <= limit,
      "a lone client may use two thirds": takes || used > held || used + bytes > (limit * 2) / 3,
      "whatever one client holds, another's small request is served": takes || held > 0 || bytes > small,
      "413 is for what would not fit an empty budget": use === "reply" || (status === 413) === (alone._tag !== "Take"),
      "a result is never refused as if its request had not run":
        status === undefined || (use === "reply") === (status === 200 && message.includes("request ran")),
      "a refusal names the limit": status === undefined || message.includes(`memoryBytes limit of ${limit}`),
      "only a reader that can wait is told to": command._tag !== "Wait" || mayWait
    }
    return { node: takes && used + bytes <= limit ? holding(node, client, held + bytes) : node, rules: [rule], laws }
  },
  key: (node) => node.join(),
  name: () => "serving"
})
