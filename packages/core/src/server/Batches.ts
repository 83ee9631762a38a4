/** The reply to a batch, which is one message and so has one message's size. */
import * as JsonRpc from "../protocol/JsonRpc.ts"
import { type Limits, overLimit } from "../protocol/Limits.ts"

const encoder = new TextEncoder()

/** Joins the responses. The largest give way to errors until the whole fits, so that every request is answered. */
export const encode = (
  responses: ReadonlyArray<{ readonly id: JsonRpc.Id | null; readonly text: string }>,
  limits: Limits
): string => {
  const sizeOf = (text: string): number => encoder.encode(text).length + 1
  const parts = responses.map(({ id, text }) => ({ id, text, size: sizeOf(text) }))
  const error = { code: JsonRpc.Code.InternalError, message: overLimit("The batch's reply", "messageBytes", limits) }
  let excess = parts.reduce((sum, { size }) => sum + size, 1) - limits.messageBytes
  for (const part of parts.toSorted((a, b) => a.size - b.size).toReversed()) {
    if (excess <= 0) break
    part.text = JSON.stringify(JsonRpc.error(part.id, error))
    excess -= part.size - sizeOf(part.text)
  }
  return `[${parts.map(({ text }) => text).join(",")}]`
}
