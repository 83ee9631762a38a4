/** What holds for a call that takes several requests, whoever sends them. */
import { fieldsOf } from "./Envelope.ts"
import type { JsonObject } from "./JsonRpc.ts"

/** The only methods that may be answered with `input_required`. */
export const askingMethods = ["tools/call", "prompts/get", "resources/read"]

/** The members by which one round of a call differs from another. */
export const roundKeys = ["requestState", "inputResponses"]

/** Something to ask a client. */
export interface Question {
  readonly method: string
  readonly params?: JsonObject | undefined
}

/** The questions of an `input_required` result or of a task, by key. */
export const questionsIn = ({ inputRequests }: JsonObject): ReadonlyArray<readonly [string, Question]> =>
  Object.entries(fieldsOf(inputRequests)).map(([key, value]) => {
    const { method, params } = fieldsOf(value)
    return [key, { method: String(method), params: fieldsOf(params) }]
  })

/** A round with no question means "not yet". This is the pause after it, given how many such came right before it. */
export const pauseMs = (earlier: number): number => Math.min(100 * 2 ** earlier, 5000)

/** A server counts each request's progress afresh, but to its caller a call's progress must only ever rise. */
export class Progress {
  #highest = -Infinity
  #floor = -Infinity

  /** Another request of the same call is about to be sent. */
  restart(): void {
    this.#floor = this.#highest
  }

  /** Whether a report is news. Within one request, reports pass as the server gave them. */
  admits({ progress }: JsonObject): boolean {
    if (typeof progress !== "number") return true
    this.#highest = Math.max(this.#highest, progress)
    return progress > this.#floor
  }
}
