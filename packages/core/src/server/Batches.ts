/** The response to a batch, which is one message and so has one message's size. */
import * as JsonRpc from "../protocol/JsonRpc.ts"
import { type Limits, overLimit } from "../protocol/Limits.ts"
import { accepted, type Outgoing, silence } from "./Outgoing.ts"

/** What came of one item. Its id is null unless it was a request. */
export interface Part extends Outgoing {
  readonly id: JsonRpc.Id | null
}

const encoder = new TextEncoder()

/** Joins the responses. The largest give way to errors until the whole fits, so that every request is answered. */
const encode = (responses: ReadonlyArray<Part>, limits: Limits): string => {
  const sizeOf = (text: string): number => encoder.encode(text).length + 1
  const parts = responses.map(({ id, text }) => ({ id, text, size: sizeOf(text) }))
  const error = { code: JsonRpc.Code.InternalError, message: overLimit("The batch's reply", "messageBytes", limits) }
  let excess = parts.reduce((sum, { size }) => sum + size, 1) - limits.messageBytes
  for (const part of parts.toSorted((a, b) => a.size - b.size).toReversed()) {
    if (excess <= 0) break
    part.text = JsonRpc.verbatim.stringify(JsonRpc.error(part.id, error))
    excess -= part.size - sizeOf(part.text)
  }
  return `[${parts.map(({ text }) => text).join(",")}]`
}

/** The responses that are owed. With none, the batch ends as its items did: cancelled, in an outage, or accepted. */
export const join = (parts: ReadonlyArray<Part>, limits: Limits): Outgoing => {
  const owed = parts.filter((part) => part.owed)
  // A gateway's failure is one of the whole exchange, unless some item had another fate.
  const status = owed.every((part) => part.status === 502) ? 502 : 200
  if (owed.length > 0) return { status, text: encode(owed, limits), owed: true }
  return parts.some(({ id }) => id !== null) ? silence : (parts.find((part) => part.status === 503) ?? accepted)
}
