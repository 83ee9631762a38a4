/** Whether a server can hold more for a client. */
import { Code } from "../../../protocol/JsonRpc.ts"
import { overLimit } from "../../../protocol/Limits.ts"
import { otherwise, type Rule } from "../../Rule.ts"
import { refuse } from "../Refusal.ts"
import { type Demand, type MemoryCommand, requests as spec } from "./Model.ts"

const take = { _tag: "Take" } as const

/** New work stops first, so that what has run can be answered, and a client at its limit can still cancel. */
const lineOf = ({ limit, use, bytes }: Demand): number =>
  (limit / 32) * (use === "reply" ? 27 : use === "reading" && bytes <= 256 * 1024 ? 28 : 22)

const over = (what: string, { limit }: Demand): string => overLimit(what, "memoryBytes", { memoryBytes: limit })

export const memoryRules: ReadonlyArray<Rule<Demand, MemoryCommand>> = [
  {
    id: "memory.room",
    given: "New work within 22/32 of memoryBytes, a reply within 27/32, or a small message to read within 28/32",
    outcome: "Hold it",
    spec,
    when: (demand) => demand.used + demand.more <= lineOf(demand) || (demand.more <= 0 && demand.use !== "work"),
    decide: () => take
  },
  {
    id: "memory.share",
    given: "A client that would hold at most an eighth of what is free",
    outcome: "Hold it",
    spec,
    when: ({ limit, used, held, more }) => held + more <= (limit - used) / 8,
    decide: () => take
  },
  {
    id: "memory.never",
    given: "A message that can never fit",
    outcome: "413, -32600",
    spec,
    when: (demand) => demand.use !== "reply" && demand.bytes > lineOf(demand),
    decide: (demand) => refuse(413, Code.InvalidRequest, over("The memory that the message takes", demand))
  },
  {
    id: "memory.wait",
    given: "A reader that can wait",
    outcome: "Ask again soon",
    spec,
    when: ({ mayWait }) => mayWait,
    decide: () => ({ _tag: "Wait" })
  },
  {
    id: "memory.ran",
    given: "A result",
    outcome: "-32603 in its place",
    spec,
    when: ({ use }) => use === "reply",
    decide: (demand) => refuse(200, Code.InternalError, over("The request ran, but holding its result", demand))
  },
  {
    id: "memory.full",
    given: "Any other message",
    outcome: "429, -32603",
    spec,
    when: otherwise,
    decide: (demand) => refuse(429, Code.InternalError, over("The request did not run. Holding it just now", demand))
  }
]
