/** What a call has of its connection while the bridge sends requests for it. */
import * as Effect from "effect/Effect"
import type { ClientError, RpcError } from "../protocol/Errors.ts"
import type { JsonObject } from "../protocol/JsonRpc.ts"
import { type Limits, overLimit } from "../protocol/Limits.ts"
import type { Question } from "../protocol/Rounds.ts"
import type { Pair } from "../protocol/translate/Between.ts"
import type { Fork } from "../runtime/Background.ts"
import type { Sender } from "../server/Backend.ts"
import { failure } from "./Failures.ts"
import type { Listing } from "./Listing.ts"

export type Outcome = Effect.Effect<JsonObject, ClientError>

export interface Line {
  readonly sender: Sender
  readonly pair: Pair
  /** The server's. */
  readonly capabilities: JsonObject
  readonly limits: Limits
  readonly listing: Listing
  /** Starts work that may outlast the call. The connection waits a moment for it before it closes. */
  readonly detach: Fork
  /** Sends one request. */
  readonly send: (method: string, params: JsonObject, continues?: boolean) => Outcome
  /** Puts a question to the call's client. It and its answer are in the server's shape. */
  readonly ask: (question: Question) => Effect.Effect<JsonObject, RpcError>
}

/** Puts questions to a call's client together, and gives the answers under the same keys. */
export const askAll = (
  { ask, limits }: Line,
  questions: ReadonlyArray<readonly [string, Question]>
): Effect.Effect<Record<string, JsonObject>, RpcError> =>
  questions.length > limits.inFlight
    ? Effect.fail(failure(overLimit("The server's round of questions", "inFlight", limits)))
    : Effect.map(
        Effect.forEach(questions, ([key, question]) => Effect.map(ask(question), (answer) => [key, answer] as const), {
          concurrency: "unbounded"
        }),
        (entries) => Object.fromEntries(entries)
      )
