import type { ErrorObject } from "../../protocol/JsonRpc.ts"

/** A server's refusal of a message, before any handler runs. On a stream the status goes unused. */
export interface Refusal {
  readonly _tag: "Refuse"
  /** The HTTP status to answer with. */
  readonly status: number
  /** The JSON-RPC error to answer with. */
  readonly error: ErrorObject
}

export const refuse = (status: number, code: number, message: string, data?: unknown): Refusal => ({
  _tag: "Refuse",
  status,
  error: data === undefined ? { code, message } : { code, message, data }
})

/** A peer's version as it is echoed in `data.requested`: always a string, and never long. */
export const requestedOf = (value: unknown): string =>
  (typeof value === "string" ? value : JSON.stringify(value)).slice(0, 200)
