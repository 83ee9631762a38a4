/** Handlers and answers of the standard methods as async functions, with the protocol's types. */
import type { RpcError } from "../protocol/Errors.ts"
import type { JsonObject } from "../protocol/JsonRpc.ts"
import type { Questions } from "../protocol/shapes/Questions.ts"
import type { Requests } from "../protocol/shapes/Requests.ts"
import type { Answered, Asked, AskedFreely, Written } from "../protocol/shapes/Signatures.ts"
import * as Checked from "../runtime/Checked.ts"
import type { Awaitable } from "./Crossing.ts"
import type { Answers } from "./PromiseClient.ts"
import type { Context, Handler } from "./PromiseHandler.ts"

type AnswerContext = Parameters<Answers[string]>[1]

/** A context whose `ask` knows the answer to each standard question. */
export interface TypedContext extends Context {
  /** Asks questions of kinds that are not standard. */
  ask<Key extends string, M extends string>(
    this: void,
    questions: AskedFreely<Key, M>
  ): Promise<Record<Key, JsonObject>>
  /** Asks the client, and returns its answers under the same keys. Wrap earlier effects in `once`. */
  ask<Q extends Asked>(this: void, questions: Q): Promise<Answered<Q>>
  /** Sends any other notification that belongs to this request. */
  notify(this: void, method: string, params?: object): Promise<void>
}

/** Handlers of standard methods, each with its own params and result. */
export type TypedHandlers = {
  readonly [M in keyof Requests]?:
    | ((params: Requests[M]["params"], context: TypedContext) => Awaitable<Written<Requests[M]["result"]>>)
    | undefined
}

/** Answers to the standard questions, each with its own params and result. */
export type TypedAnswers = {
  readonly [M in keyof Questions]?:
    | ((params: Questions[M]["params"], context: AnswerContext) => Awaitable<Written<Questions[M]["result"]>>)
    | undefined
}

const reject = (error: RpcError): Awaitable<JsonObject> => Promise.reject(error)

/** Makes the `handlers` option from typed handlers. Params that do not fit are refused with -32602 before one runs. */
export const handlers = (typed: TypedHandlers): Record<string, Handler> => Checked.all(typed, reject)

/** Makes the `answers` option from typed answers. Params that do not fit are refused with -32602 before one runs. */
export const answers = (typed: TypedAnswers): Answers => Checked.all(typed, reject)
