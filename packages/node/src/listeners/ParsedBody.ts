/** A body that a framework's parser has read. It is turned back into bytes, so that it meets the same checks as any. */
import * as Effect from "effect/Effect"
import type { Limits } from "mcp-negotiate"
import type { IncomingMessage } from "node:http"

/** Its `body` is bytes, JSON text or a parsed value. */
export interface Parsed {
  readonly body?: unknown
}

/** What some parsers leave on a request that they skip. */
const isPlaceholder = (body: unknown): boolean => !body || (typeof body === "object" && Object.keys(body).length === 0)

/** Undefined if the body is still to be read. A function is no body, but the `next` that Express passes. */
export const of = (request: IncomingMessage & Parsed, given: unknown): Parsed | undefined => {
  const body = given === undefined || typeof given === "function" ? request.body : given
  return request.readableEnded || body instanceof Uint8Array || !isPlaceholder(body) ? { body } : undefined
}

/** More levels than the stack lets `JSON.stringify` write. */
const unwritable = 100_000

const textOf = (value: unknown, { nesting }: Limits): string => {
  try {
    return JSON.stringify(value)
  } catch (error) {
    if (!(error instanceof RangeError) || nesting >= unwritable) throw error
    // A parser reads deeper values than can be written. This text is refused for the same reason as theirs would be.
    return "[".repeat(nesting + 1) + "]".repeat(nesting + 1)
  }
}

/** Gives the body in one piece, and then undefined. Nothing is done for a request that is not let in. */
export const pieces = ({ body = "" }: Parsed, limits: Limits): Effect.Effect<Uint8Array | undefined> => {
  let isTaken = false
  return Effect.sync(() => {
    if (isTaken) return undefined
    isTaken = true
    return body instanceof Uint8Array ? body : Buffer.from(typeof body === "string" ? body : textOf(body, limits))
  })
}
