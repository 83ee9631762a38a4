/** Takes each message through the acceptance and session machines, and carries out what they decide. It holds no policy. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Acceptance from "../machines/server/Acceptance.ts"
import { type Refusal, refuse } from "../machines/server/Refusal.ts"
import * as Session from "../machines/server/Session.ts"
import * as Changes from "../protocol/Changes.ts"
import { fieldsOf, implementationOf, isLogLevel, type LogLevel, logLevels, Meta, metaOf } from "../protocol/Envelope.ts"
import type { Headers } from "../protocol/Headers.ts"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import { overLimit } from "../protocol/Limits.ts"
import * as Revision from "../protocol/Revision.ts"
import type { SessionRecord } from "../protocol/SessionRecord.ts"
import * as Capabilities from "../protocol/translate/Capabilities.ts"
import * as Translate from "../protocol/translate/Translate.ts"
import * as Outcome from "../runtime/Outcome.ts"
import type { StoreUnavailable } from "../services/SessionStore.ts"
import * as Batches from "./Batches.ts"
import type { State } from "./State.ts"
import * as Dispatch from "./Dispatch.ts"
import type { Send, Sender } from "./RequestContext.ts"

/** Where a message came from: a connection, or one HTTP request. */
export interface Source {
  readonly sessions: Session.Config
  /** Undefined on a stream. */
  readonly headers: Headers | undefined
  readonly caller: string | undefined
  /** The connection's id, or the session id that the request names or has opened. */
  readonly id: string | undefined
  readonly send: Send | undefined
  readonly load: () => Effect.Effect<Session.State, StoreUnavailable>
  readonly open: (record: SessionRecord) => Effect.Effect<Refusal | undefined, StoreUnavailable>
  /** Follows `open` once `initialize` has its outcome. One that failed must leave no session. */
  readonly settle: (succeeded: boolean) => Effect.Effect<void, StoreUnavailable>
  readonly update: (change: (record: SessionRecord) => SessionRecord) => Effect.Effect<void, StoreUnavailable>
}

/** What to send back. The text is empty for a cancelled request, and for whatever is no request and was accepted. */
export interface Reply {
  readonly status: number
  readonly text: string
  /** False when the text refuses a notification or a response, which a stream must not answer. */
  readonly owed: boolean
}

type Routed = Effect.Effect<Reply, StoreUnavailable>

const { Code } = JsonRpc
const accepted: Reply = { status: 202, text: "", owed: false }
const cancelled: Reply = { status: 200, text: "", owed: false }

export const refusalOf = (id: JsonRpc.Id | null | undefined, { status, error }: Refusal): Reply => ({
  status,
  text: JSON.stringify(JsonRpc.error(id ?? null, error)),
  owed: id !== undefined
})

const idOf = (message: JsonRpc.Request | JsonRpc.Notification): JsonRpc.Id | undefined =>
  "id" in message ? message.id : undefined

const connectionOf = ({ headers, id }: Source): string | undefined => (headers === undefined ? id : undefined)

const modernSender = (revision: Revision.Revision, params: JsonRpc.JsonObject | undefined, source: Source): Sender => {
  const meta = metaOf(params)
  const [level, info] = [meta[Meta.logLevel], meta[Meta.clientInfo]]
  const capabilities = fieldsOf(meta[Meta.capabilities])
  return {
    revision,
    connection: connectionOf(source),
    logLevel: level !== undefined && isLogLevel(level) ? level : undefined,
    peer: {
      era: "modern",
      version: revision.version,
      capabilities,
      clientInfo: implementationOf(info),
      caller: source.caller,
      session: undefined
    }
  }
}

/** A legacy server chooses the level until its client does. */
const logLevelOf = (state: State, record: Session.State): LogLevel | undefined =>
  record?.logLevel ?? (state.capabilities.logging === undefined ? undefined : "info")

const legacySender = (state: State, revision: Revision.Revision, record: Session.State, source: Source): Sender => ({
  revision,
  connection: connectionOf(source),
  logLevel: logLevelOf(state, record),
  peer: {
    era: "legacy",
    version: revision.version,
    capabilities: Capabilities.client(fieldsOf(record?.capabilities), revision),
    clientInfo: record?.clientInfo,
    caller: source.caller,
    session: record && source.id
  }
})

const revisionOf = (state: State, record: Session.State): Revision.Revision | undefined =>
  state.config.legacy.find(({ version }) => version === record?.version)

/** A published notification as a legacy session must get it, if at all. */
export const forSession = (
  state: State,
  record: Session.State,
  change: JsonRpc.Notification
): JsonRpc.Notification | undefined => {
  const revision = revisionOf(state, record)
  if (record === undefined || revision === undefined) return undefined
  const { method, params } = change
  if (!Revision.allows(revision, method)) return undefined
  const filter = { resourceSubscriptions: record.subscriptions }
  if (method === Changes.resourceUpdated && !Changes.matches(filter, change, state.backend !== undefined))
    return undefined
  if (method === "notifications/message") {
    const wanted = logLevelOf(state, record)
    if (wanted === undefined || logLevels.findIndex((level) => level === params?.level) < logLevels.indexOf(wanted))
      return undefined
  }
  return JsonRpc.notification(method, Translate.params(method, params, revision))
}

const admit = (state: State, group: string | undefined, id: JsonRpc.Id): Reply | undefined => {
  if (state.draining)
    return refusalOf(id, refuse(503, Code.InternalError, "The server is shutting down, and did not run the request."))
  const inFlight = group === undefined ? undefined : state.inFlight.of(group)
  if (inFlight === undefined) return undefined
  // With the id, this would pass for the answer to the first request.
  if (inFlight.has(id))
    return refusalOf(
      null,
      refuse(409, Code.InvalidRequest, `A request with id ${JSON.stringify(id)} is already in flight.`)
    )
  if (inFlight.size < state.limits.inFlight) return undefined
  return refusalOf(id, refuse(429, Code.InternalError, overLimit("The request", "inFlight", state.limits)))
}

const serve = (
  state: State,
  message: JsonRpc.Request | JsonRpc.Notification,
  sender: Sender,
  rule: string,
  source: Source
): Routed => {
  const { headers, send } = source
  const { method, params } = message
  const { revision, peer } = sender
  const group = headers === undefined ? source.id : peer.session
  state.count(rule, revision)
  if ("id" in message) {
    const refusal = admit(state, group, message.id)
    if (refusal !== undefined) return Effect.succeed(refusal)
    const work = Dispatch.respond(state, { request: message, sender, rule, headers, group, send })
    const detached = headers !== undefined && peer.session !== undefined
    return Effect.map(state.inFlight.run(group, message.id, work, detached), (response) => {
      if (response === undefined) return cancelled
      const status =
        response.error !== undefined && revision.era === "modern" ? Acceptance.statusOf(response.error.code) : 200
      return { status, text: Outcome.encode(response, state.limits), owed: true }
    })
  }
  if (method === "notifications/cancelled") {
    return group === undefined
      ? Effect.succeed(accepted)
      : Effect.as(state.signal({ _tag: "Cancel", session: group, id: params?.requestId }), accepted)
  }
  // A stream is held up by its notifications, but over HTTP their senders can leave and send more.
  const senders = headers && `notifications of ${peer.session ?? peer.caller ?? ""}`
  if (senders !== undefined && (state.inFlight.of(senders)?.size ?? 0) >= state.limits.inFlight) {
    const refusal = refuse(429, Code.InternalError, overLimit("The notification", "inFlight", state.limits))
    return Effect.succeed(refusalOf(undefined, refusal))
  }
  const onNotification = method === "notifications/initialized" ? undefined : state.options.onNotification
  const heard = Effect.catchCause(
    Effect.suspend(() => state.backend?.heard(message, sender) ?? onNotification?.(message, peer) ?? Effect.void),
    (cause) => Outcome.errorOf(method, cause)
  )
  return Effect.as(state.inFlight.run(senders, crypto.randomUUID(), heard, true), accepted)
}

/** Asks the session machine, stores the state that it returns, and goes on unless it refuses. */
export const inSession = (
  state: State,
  source: Source,
  about: Pick<Session.Event, "kind" | "method" | "params">,
  id: JsonRpc.Id | null | undefined,
  next: (revision: Revision.Revision, record: Session.State, rule: string) => Routed
): Routed =>
  Effect.flatMap(source.load(), (record) => {
    const event = {
      kind: about.kind,
      method: about.method,
      params: about.params,
      headers: source.headers,
      caller: source.caller
    }
    const { state: after, command, decisions, warning } = Session.step(source.sessions, record, event)
    const proceed = (): Routed => {
      if (command._tag === "Serve") return next(command.revision, after, decisions[0]?.rule ?? "")
      const passedOn = command._tag === "Acknowledge" && state.backend && revisionOf(state, after)
      if (passedOn) return next(passedOn, after, decisions.at(-1)?.rule ?? "")
      state.count(decisions.at(-1)?.rule ?? "", record && { era: "legacy", version: record.version })
      if (command._tag === "Refuse") return Effect.succeed(refusalOf(id, command))
      return Effect.succeed({ status: 200, text: JSON.stringify(JsonRpc.result(id ?? 0, {})), owed: true })
    }
    if (after === record) return proceed()
    // The step is taken again on whatever the store holds by then, so that a concurrent change is not lost.
    const stored = source.update((latest) => Session.step(source.sessions, latest, event).state ?? latest)
    return Effect.flatMap(warning === undefined ? stored : Effect.andThen(stored, Effect.logWarning(warning)), proceed)
  })

/** Read from the text, because a result that cannot be sent becomes an error only there. */
const isResult = ({ text }: Reply): boolean => text !== "" && "result" in JSON.parse(text)

const initialize = (
  state: State,
  request: JsonRpc.Request,
  revision: Revision.Revision,
  rule: string,
  source: Source
): Routed => {
  const record = Session.open(source.sessions, revision.version, { params: request.params, caller: source.caller })
  if ("_tag" in record) return Effect.succeed(refusalOf(request.id, record))
  const early = admit(state, undefined, request.id)
  if (early !== undefined) return Effect.succeed(early)
  return Effect.flatMap(source.open(record), (refusal) =>
    refusal === undefined
      ? Effect.onExit(serve(state, request, legacySender(state, revision, record, source), rule, source), (exit) =>
          Effect.ignore(source.settle(Exit.isSuccess(exit) && isResult(exit.value)))
        )
      : Effect.succeed(refusalOf(request.id, refusal))
  )
}

const call = (
  state: State,
  message: JsonRpc.Request | JsonRpc.Notification,
  source: Source,
  batched: boolean
): Routed => {
  const { method, params } = message
  // On a stream a cancellation names a request of either era, and need not say which.
  if (method === "notifications/cancelled" && source.headers === undefined && !("id" in message)) {
    state.inFlight.cancel(source.id ?? "", params?.requestId)
    return Effect.succeed(accepted)
  }
  const { command, decision } = Acceptance.step(state.config, message, source.headers)
  const id = idOf(message)
  if (batched && (command._tag === "Modern" || command._tag === "Initialize")) {
    return Effect.succeed(
      refusalOf(id, refuse(400, Code.InvalidRequest, "initialize and modern requests cannot be part of a batch."))
    )
  }
  switch (command._tag) {
    case "Modern":
      return serve(state, message, modernSender(command.revision, params, source), decision.rule, source)
    case "Initialize":
      return initialize(state, message as JsonRpc.Request, command.revision, decision.rule, source)
    case "Legacy":
      return inSession(
        state,
        source,
        { kind: id === undefined ? "other" : "request", method, params },
        id,
        (revision, record, rule) => serve(state, message, legacySender(state, revision, record, source), rule, source)
      )
    case "Refuse":
      state.count(decision.rule)
      return Effect.succeed(refusalOf(id, command))
  }
}

const legacyOnly = (state: State, what: string, id: null | undefined): Routed | undefined => {
  if (state.config.legacy.length > 0) return undefined
  const message = `This server speaks only ${Revision.versions(state.config.modern).join(", ")}, in which a client sends no ${what}.`
  return Effect.succeed(refusalOf(id, refuse(400, Code.InvalidRequest, message)))
}

const answer = (state: State, response: JsonRpc.Response, source: Source): Routed =>
  legacyOnly(state, "responses", undefined) ??
  inSession(state, source, { kind: "other" }, undefined, (_revision, record) =>
    record === undefined || source.id === undefined
      ? Effect.succeed(accepted)
      : Effect.as(state.signal({ _tag: "Answer", session: source.id, response }), accepted)
  )

const single = (state: State, parsed: JsonRpc.Single, source: Source, batched: boolean): Routed => {
  if (parsed._tag === "Response") return answer(state, parsed.message, source)
  if (parsed._tag !== "Invalid") return call(state, parsed.message, source, batched)
  const refusal: Refusal = { _tag: "Refuse", status: parsed.limit === "messageBytes" ? 413 : 400, error: parsed.error }
  if (parsed.response !== true) return Effect.succeed(refusalOf(parsed.id, refusal))
  // A broken response carries one of our ids. Its question fails, and an error with that id would answer a request.
  const message = `The client's answer could not be read. ${parsed.error.message}`
  const failed = answer(state, JsonRpc.error(parsed.id, { code: Code.InternalError, message }), source)
  return Effect.as(failed, refusalOf(null, refusal))
}

const batch = (state: State, items: ReadonlyArray<JsonRpc.Single>, source: Source): Routed => {
  // An outage is reported item by item, because the others may have run.
  const routeItem = (item: JsonRpc.Single): Effect.Effect<Reply & { readonly id: JsonRpc.Id | null }> => {
    const id = item._tag === "Request" ? item.message.id : undefined
    const routed = Effect.catch(single(state, item, source, true), (error) => unavailable(id, error))
    return Effect.map(routed, (reply) => ({ ...reply, id: id ?? null }))
  }
  return (
    legacyOnly(state, "batches", null) ??
    inSession(state, source, { kind: "batch" }, null, () =>
      Effect.map(Effect.forEach(items, routeItem, { concurrency: "unbounded" }), (replies) => {
        const owed = replies.filter((reply) => reply.owed)
        if (owed.length > 0) return { status: 200, text: Batches.encode(owed, state.limits), owed: true }
        return replies.some(({ id }) => id !== null)
          ? cancelled
          : (replies.find(({ status }) => status === 503) ?? accepted)
      })
    )
  )
}

/** The reply while the session store is down. It is never 404, which would make clients give up their sessions. */
export const unavailable = (id: JsonRpc.Id | null | undefined, { message }: StoreUnavailable): Effect.Effect<Reply> =>
  Effect.as(
    Effect.logDebug(message),
    refusalOf(
      id,
      refuse(
        503,
        Code.InternalError,
        "The server cannot reach its sessions just now, and did not run the request. Try again."
      )
    )
  )

/** Answers one frame's worth of messages. */
export const route = (state: State, parsed: JsonRpc.Parsed, source: Source): Effect.Effect<Reply> =>
  Effect.catch(
    parsed._tag === "Batch" ? batch(state, parsed.items, source) : single(state, parsed, source, false),
    (error) => unavailable(parsed._tag === "Request" ? parsed.message.id : undefined, error)
  )
