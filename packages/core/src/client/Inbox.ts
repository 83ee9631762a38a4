/** Whatever a server sends that is not a response: notifications go to their listeners, questions to their answers. */
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import { Meta, metaOf, quote } from "../protocol/Envelope.ts"
import { RpcError } from "../protocol/Errors.ts"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import { type Limits, overLimit } from "../protocol/Limits.ts"
import type { Revision } from "../protocol/Revision.ts"
import type { Question } from "../protocol/Rounds.ts"
import * as Translate from "../protocol/translate/Translate.ts"
import type { Fork } from "../runtime/Background.ts"
import * as Log from "../runtime/Log.ts"
import * as Outcome from "../runtime/Outcome.ts"
import type { Answers, Options, RequestOptions } from "./Api.ts"
import type { Outgoing, Terms, Channel } from "./Channel.ts"
import * as Tracing from "./Tracing.ts"

type Listener = (notification: JsonRpc.Notification) => Effect.Effect<void>

export interface Inbox {
  /** By progress token. */
  readonly progress: Map<unknown, (progress: JsonRpc.JsonObject) => Effect.Effect<void>>
  /** Modern subscriptions, by the id of their request. */
  readonly subscriptions: Map<unknown, Listener>
  /** Legacy subscriptions. Each takes the notifications that it wants, and says whether it did. */
  readonly filters: Set<(notification: JsonRpc.Notification) => Effect.Effect<void> | undefined>
  /** These get every notification that nothing above has taken. */
  readonly listeners: Set<Listener>
  readonly notified: (notification: JsonRpc.Notification, options?: RequestOptions) => Effect.Effect<void>
  /** Starts to answer a legacy server's request. `call` is the one in whose reply it came, where that is known. */
  readonly asked: (request: JsonRpc.Request, channel: Channel, terms: Terms, call?: Outgoing) => Effect.Effect<void>
  /** Stops answering the questions of a cancelled call or a closed stream, which the server can no longer withdraw. */
  readonly abandon: (source: Outgoing | Channel) => void
}

const given = (answers: Answers, question: Question): Effect.Effect<JsonRpc.JsonObject, unknown> => {
  const registered = Object.hasOwn(answers, question.method) ? answers[question.method] : answers["*"]
  if (registered === undefined) {
    const message = `Method not found: this client has no answer to ${quote(question.method)}.`
    return Effect.fail(new RpcError({ code: JsonRpc.Code.MethodNotFound, message }))
  }
  return Effect.suspend(() => registered(question.params ?? {}, question.method))
}

/** The user's answer to one question, in the revision's shape. */
export const answer = (
  answers: Answers,
  question: Question,
  revision: Revision
): Effect.Effect<JsonRpc.JsonObject, unknown> =>
  Effect.map(given(answers, question), (result) => Translate.answer(question, result, revision))

const logged = (effect: () => Effect.Effect<void>): Effect.Effect<void> =>
  Effect.catchDefect(Effect.suspend(effect), (defect) => Log.error("A notification callback failed.", defect))

export interface Settings {
  readonly limits: Limits
  readonly codec: JsonRpc.Codec
  readonly fork: Fork
  /** Whether the answers are another client's, and pass as they are. */
  readonly relays: boolean
}

export const make = ({ answers = {}, onNotification }: Options, { limits, codec, fork, relays }: Settings): Inbox => {
  const answerOf = relays ? given : answer
  const answering = new Set<{
    readonly id: JsonRpc.Id
    readonly source: Outgoing | Channel
    readonly fiber: Fiber.Fiber<unknown>
  }>()

  const notified: Inbox["notified"] = (notification, options) => {
    const { method, params = {} } = notification
    if (method === "notifications/cancelled") {
      for (const { id, fiber } of answering)
        if (JsonRpc.keyOf(id) === JsonRpc.keyOf(params.requestId)) fiber.interruptUnsafe()
      return Effect.void
    }
    const onProgress = method === "notifications/progress" ? inbox.progress.get(params.progressToken) : undefined
    if (onProgress !== undefined) return logged(() => onProgress(params))
    const subscription = metaOf(params)[Meta.subscriptionId]
    if (subscription !== undefined) return inbox.subscriptions.get(subscription)?.(notification) ?? Effect.void
    const taken = [...inbox.filters].flatMap((filter) => filter(notification) ?? [])
    if (taken.length > 0) return Effect.all(taken, { discard: true })
    const first = options?.onNotification ?? onNotification
    const listeners = first === undefined ? inbox.listeners : [first, ...inbox.listeners]
    return Effect.forEach(listeners, (listener) => logged(() => listener(notification)), { discard: true })
  }

  const asked: Inbox["asked"] = (request, channel, terms, call) => {
    const { id, method } = request
    const respond = (response: JsonRpc.Response): Effect.Effect<void> =>
      Effect.asVoid(channel.tell(Outcome.encode(response, limits, codec), terms))
    if (answering.size >= limits.inFlight) {
      return respond(
        JsonRpc.error(id, { code: JsonRpc.Code.InternalError, message: overLimit("The request", "inFlight", limits) })
      )
    }
    const result =
      method === "ping" ? Effect.succeed({}) : answerOf(call?.options?.answers ?? answers, request, terms.revision)
    const response = Effect.matchCauseEffect(result, {
      onSuccess: (body) => Effect.succeed(JsonRpc.result(id, body)),
      onFailure: (cause) => Effect.map(Outcome.errorOf(method, cause), (error) => JsonRpc.error(id, error))
    })
    return Effect.sync(() => {
      const fiber = fork(Effect.flatMap(Tracing.question(request, terms, channel, response), respond))
      const entry = { id, source: call ?? channel, fiber }
      answering.add(entry)
      entry.fiber.addObserver(() => answering.delete(entry))
    })
  }

  const inbox: Inbox = {
    progress: new Map(),
    subscriptions: new Map(),
    filters: new Set(),
    listeners: new Set(),
    notified,
    asked,
    abandon: (source) => {
      for (const entry of answering) if (entry.source === source) entry.fiber.interruptUnsafe()
    }
  }
  return inbox
}
