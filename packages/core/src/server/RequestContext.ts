/** A handler's `Context`. It is a class so that a request costs one small object. */
import * as Effect from "effect/Effect"
import { covers, type Implementation, type LogLevel, metaOf, quote } from "../protocol/Envelope.ts"
import { RpcError } from "../protocol/Errors.ts"
import type { Headers } from "../protocol/Headers.ts"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import { overLimit } from "../protocol/Limits.ts"
import type { Era } from "../protocol/Revision.ts"
import { askingMethods } from "../protocol/Rounds.ts"
import * as Capabilities from "../protocol/translate/Capabilities.ts"
import { omit } from "../protocol/translate/Edit.ts"
import * as Translate from "../protocol/translate/Translate.ts"
import { type Carried, digest } from "../runtime/Seal.ts"
import type { Context, Question } from "./Api.ts"
import type { Job } from "./Backend.ts"
import type { State } from "./State.ts"

type Entries = ReadonlyArray<readonly [string, Question]>
type Results = Effect.Effect<ReadonlyArray<JsonRpc.JsonObject>, RpcError>

const internal = (message: string): RpcError => new RpcError({ code: JsonRpc.Code.InternalError, message })

export class RequestContext implements Context {
  readonly era: Era
  readonly version: string
  readonly capabilities: JsonRpc.JsonObject
  readonly clientInfo: Implementation | undefined
  readonly caller: string | undefined
  readonly claims: JsonRpc.JsonObject | undefined
  readonly session: string | undefined
  readonly method: string
  readonly logLevel: LogLevel | undefined

  readonly #state: State
  readonly #job: Job
  #round = 0
  #kept: Map<string, { readonly value?: unknown }> | undefined
  /** How often each key has been asked in this turn. */
  #uses: Map<string, number> | undefined
  /** The answers from earlier rounds. One that came without `requestState` has no digest to check. */
  #earlier: Map<string, { readonly digest?: string; readonly answer?: unknown }> | undefined
  /** The questions of this turn. */
  #asked: Map<string, { readonly question: Question; readonly answer: unknown }> | undefined
  #unanswered: Record<string, Question> | undefined

  constructor(state: State, job: Job) {
    const { peer, logLevel } = job.sender
    this.era = peer.era
    this.version = peer.version
    this.capabilities = peer.capabilities
    this.clientInfo = peer.clientInfo
    this.caller = peer.caller
    this.claims = peer.claims
    this.session = peer.session
    this.method = job.request.method
    this.logLevel = logLevel
    this.#state = state
    this.#job = job
  }

  get headers(): Headers | undefined {
    return this.#job.headers ?? this.#job.posted
  }

  get extensions(): JsonRpc.JsonObject {
    return Capabilities.mutualExtensions(this.#state.capabilities, this.capabilities)
  }

  notify(method: string, params?: JsonRpc.JsonObject): Effect.Effect<void> {
    return Effect.suspend(() => this.#job.notify(method, Translate.params(method, params, this.#job.sender.revision)))
  }

  progress(progress: Parameters<Context["progress"]>[0]): Effect.Effect<void> {
    const { progressToken } = metaOf(this.#job.request.params)
    return progressToken === undefined
      ? Effect.void
      : this.notify("notifications/progress", { ...progress, progressToken })
  }

  log(level: LogLevel, data: unknown, logger?: string): Effect.Effect<void> {
    return covers(this.logLevel, level) ? this.notify("notifications/message", { level, logger, data }) : Effect.void
  }

  require(capabilities: JsonRpc.JsonObject): Effect.Effect<void, RpcError> {
    const refusal = Capabilities.refusal(capabilities, this.capabilities)
    return refusal === undefined ? Effect.void : Effect.fail(new RpcError(refusal))
  }

  once<A, E, R>(key: string, effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    return Effect.suspend(() => {
      const kept = (this.#kept ??= new Map<string, { readonly value?: unknown }>())
      const box = kept.get(key)
      return box === undefined
        ? Effect.tap(effect, (value) => Effect.sync(() => kept.set(key, { value })))
        : Effect.succeed(box.value as A)
    })
  }

  ask<Key extends string>(
    questions: Readonly<Record<Key, Question>>
  ): Effect.Effect<Record<Key, JsonRpc.JsonObject>, RpcError> {
    return Effect.gen({ self: this }, function* () {
      const entries = Object.entries<Question>(questions)
      const { inputRounds } = this.#job.sender.revision.features
      const answers =
        entries.length === 0 ? [] : yield* inputRounds ? this.#askInRounds(entries) : this.#askDirectly(entries)
      return Object.fromEntries(entries.map(([key], at) => [key, answers[at]])) as Record<Key, JsonRpc.JsonObject>
    })
  }

  #shaped({ method, params }: Question): Question {
    return { method, params: Translate.params(method, params, this.#job.sender.revision) }
  }

  #accept(key: string, question: Question, answer: unknown): Effect.Effect<JsonRpc.JsonObject, RpcError> {
    if (Translate.isAnswer(question.method, answer)) {
      // Some clients write `null` for the content of a form that was declined.
      const isEmpty = question.method === "elicitation/create" && answer.content === null
      return Effect.succeed(
        Translate.lift(question, isEmpty ? omit(answer, ["content"]) : answer, this.#job.sender.revision)
      )
    }
    const message = `The client's answer to ${quote(key)} is not a result of ${question.method}.`
    return Effect.fail(new RpcError({ code: JsonRpc.Code.InvalidParams, message }))
  }

  /** Fails unless these questions may be put to the client. */
  #mayAsk(questions: ReadonlyArray<Question>, advice = ""): Effect.Effect<void, RpcError> {
    const { limits } = this.#state
    return this.#round < limits.inputRounds
      ? Effect.forEach(questions, (question) => this.require(Capabilities.neededFor(question)), { discard: true })
      : Effect.fail(internal(overLimit("The call", "inputRounds", limits) + advice))
  }

  #askDirectly(entries: Entries): Results {
    return Effect.gen({ self: this }, function* () {
      const [session, send] = [this.session, this.#job.send]
      if (session === undefined || send === undefined) {
        return yield* internal("This request needs input, but its client has no session or stream to be asked on.")
      }
      yield* this.#mayAsk(entries.map(([, question]) => question))
      this.#round++
      return yield* Effect.forEach(
        entries,
        ([key, question]) =>
          Effect.flatMap(this.#state.questions.ask(session, this.#shaped(question), send), (answer) =>
            this.#accept(key, question, answer)
          ),
        { concurrency: "unbounded" }
      )
    })
  }

  /** A key that is used again stands for a new question, so on the wire it gets a number. */
  #numbered(key: string): string {
    const uses = (this.#uses ??= new Map<string, number>())
    const use = (uses.get(key) ?? 0) + 1
    uses.set(key, use)
    return use === 1 ? key : this.#numbered(`${key}-${use}`)
  }

  #askInRounds(entries: Entries): Results {
    return Effect.gen({ self: this }, function* () {
      const asked = (this.#asked ??= new Map<string, { readonly question: Question; readonly answer: unknown }>())
      const numbered = entries.map(([key, question]) => [this.#numbered(key), question] as const)
      const [answers, open]: [Array<JsonRpc.JsonObject>, Array<readonly [string, Question]>] = [[], []]
      let advice = ""
      for (const [key, question] of numbered) {
        const earlier = this.#earlier?.get(key)
        // Consent to one price is not consent to another.
        const changed = earlier?.digest !== undefined && earlier.digest !== (yield* digest(question))
        if (changed) advice = ` The question ${quote(key)} keeps changing: make what varies in it with context.once.`
        const answer = changed ? undefined : earlier?.answer
        asked.set(key, { question, answer })
        if (answer === undefined) open.push([key, question])
        else answers.push(yield* this.#accept(key, question, answer))
      }
      if (open.length === 0) return answers
      yield* this.#mayAsk(
        open.map(([, question]) => question),
        advice
      )
      if (!askingMethods.includes(this.method)) {
        return yield* internal(`A client can be asked for input only during ${askingMethods.join(", ")}.`)
      }
      this.#unanswered = {
        ...this.#unanswered,
        ...Object.fromEntries(open.map(([key, question]) => [key, this.#shaped(question)]))
      }
      // Interruption runs the handler's finalizers, and no `catch` of its own can mistake it for a failure.
      return yield* Effect.interrupt
    })
  }

  /** Picks a call up from its last round. */
  resume(carried: Carried | undefined, offered: JsonRpc.JsonObject): void {
    const answers = new Map(Object.entries(offered))
    this.#round = carried?.round ?? 0
    this.#kept = new Map(carried?.kept)
    this.#earlier = new Map(
      carried?.asked.map(([key, { digest, answer = answers.get(key) }]) => [key, { digest, answer }] as const) ??
        [...answers].map(([key, answer]) => [key, { answer }] as const)
    )
  }

  #carried(): Effect.Effect<Carried> {
    return Effect.gen({ self: this }, function* () {
      const asked = new Map<string, Carried["asked"][number][1]>()
      // A question that this turn did not get to keeps its answer for the next.
      for (const [key, { digest, answer }] of this.#earlier ?? [])
        if (digest !== undefined) asked.set(key, { digest, answer })
      for (const [key, { question, answer }] of this.#asked ?? [])
        asked.set(key, { digest: yield* digest(question), answer })
      return { round: this.#round + 1, asked: [...asked], kept: [...(this.#kept ?? [])] }
    })
  }

  /** The open questions of a handler whose turn has ended, if it stopped for some. */
  finish(): { readonly questions: JsonRpc.JsonObject; readonly carried: Effect.Effect<Carried> } | undefined {
    return this.#unanswered && { questions: this.#unanswered, carried: this.#carried() }
  }
}
