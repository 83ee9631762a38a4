/** Calls, lists and answers with the protocol's types, on top of the client's untyped `request`. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { type ClientError, LimitExceeded, ProtocolViolation } from "../protocol/Errors.ts"
import type { JsonObject } from "../protocol/JsonRpc.ts"
import type { ProgressNotificationParams } from "../protocol/shapes/Notifications.ts"
import * as Outline from "../protocol/shapes/Outline.ts"
import type { Questions } from "../protocol/shapes/Questions.ts"
import type { Lists, Requests } from "../protocol/shapes/Requests.ts"
import type { Custom, ListMethod, Sent, Written } from "../protocol/shapes/Signatures.ts"
import * as Checked from "../runtime/Checked.ts"
import type { Answers, Client, RequestOptions } from "./Api.ts"

/** Settings for one typed call. */
export interface CallOptions extends Omit<RequestOptions, "onProgress"> {
  /** Asks for progress, and gets the params of each progress notification. */
  readonly onProgress?: ((progress: ProgressNotificationParams) => Effect.Effect<void>) | undefined
}

/** Settings for a list. Those of a call apply to each page. */
export interface ListOptions extends CallOptions {
  /** How many pages to read before failing with `LimitExceeded`. Default 10,000. */
  readonly maxPages?: number | undefined
}

/** How a list can fail: as any call can, or with a `LimitExceeded` for having too many pages. */
export type ListError = ClientError | (Omit<LimitExceeded, "limit"> & { readonly limit: "maxPages" })

/** A client that also knows the types of the standard methods. */
export interface TypedClient extends Client {
  /** Asks for one page of a list. */
  call<M extends ListMethod>(
    this: void,
    method: M,
    params?: Sent<M, object>,
    options?: CallOptions
  ): Effect.Effect<Requests[M]["result"], ClientError>
  /** Sends a request of any method that is not standard, with any object as its params. */
  call<M extends string>(
    this: void,
    method: Custom<M, Requests>,
    params?: object,
    options?: CallOptions
  ): Effect.Effect<JsonObject, ClientError>
  /** As `request`, with the types of a standard method. A result without its payload is a `ProtocolViolation`. */
  call<M extends keyof Requests, Arguments extends object>(
    this: void,
    method: M,
    params: Sent<M, Arguments>,
    options?: CallOptions
  ): Effect.Effect<Requests[M]["result"], ClientError>
  /** The items of every page of a list. A page is asked for when the one before it has been taken. */
  readonly list: <Kind extends keyof Lists>(kind: Kind, options?: ListOptions) => Stream.Stream<Lists[Kind], ListError>
}

/** Answers to the standard questions, each with its own params and result. */
export type TypedAnswers = {
  readonly [M in keyof Questions]?:
    | ((params: Questions[M]["params"]) => Effect.Effect<Written<Questions[M]["result"]>, unknown>)
    | undefined
}

/** Makes the `answers` option from typed answers. Params that do not fit are refused with -32602 before one runs. */
export const answers = (typed: TypedAnswers): Answers =>
  Checked.all<string, Effect.Effect<JsonObject, unknown>>(typed, Effect.fail)

/** `request`, with its result checked. */
const calling =
  (request: Client["request"]): Client["request"] =>
  (method, params, options) =>
    Effect.flatMap(request(method, params, options), (given) => {
      const result = Outline.resultOf(method, given)
      if (result._tag === "Success") return Effect.succeed(result.success)
      const message = `The server ran ${method}, but its result is not valid: ${result.failure}. Use request to get such a result as it came.`
      return Effect.fail(new ProtocolViolation({ message, trace: [] }))
    })

const members: Readonly<Record<keyof Lists, string>> = {
  tools: "tools",
  prompts: "prompts",
  resources: "resources",
  "resources/templates": "resourceTemplates"
}

/** Where a list goes on. */
export interface Place {
  readonly cursor?: unknown
  readonly pagesRead: number
}

export type Page<Kind extends keyof Lists> = Effect.Effect<
  readonly [ReadonlyArray<Lists[Kind]>, Option.Option<Place>],
  ListError
>

export const start: Place = { pagesRead: 0 }

/** Reads one page. Only a count can tell that a list never ends, since a cursor may repeat. */
export const page = <Kind extends keyof Lists>(
  request: Client["request"],
  kind: Kind,
  { cursor, pagesRead }: Place,
  { maxPages = 10_000, ...options }: ListOptions = {}
): Page<Kind> => {
  if (!Object.hasOwn(members, kind)) {
    return Effect.die(new TypeError(`There is no list "${kind}". The lists are ${Object.keys(members).join(", ")}.`))
  }
  if (!(pagesRead < maxPages)) {
    const message = `The server's list of ${kind} exceeds the maxPages limit of ${maxPages}.`
    // The released union of limits is closed, so `ListError` alone names this one.
    return Effect.fail(new LimitExceeded({ limit: "maxPages" as never, message, trace: [] }))
  }
  return Effect.map(
    calling(request)(`${kind}/list`, cursor === undefined ? undefined : { cursor }, options as RequestOptions),
    (result) => [
      result[members[kind]] as ReadonlyArray<Lists[Kind]>,
      Option.map(Option.fromNullishOr(result.nextCursor), (next) => ({ cursor: next, pagesRead: pagesRead + 1 }))
    ]
  )
}

export const make = (client: Client): TypedClient => ({
  ...client,
  call: calling(client.request) as TypedClient["call"],
  list: (kind, options) => Stream.paginate(start, (place) => page(client.request, kind, place, options))
})
