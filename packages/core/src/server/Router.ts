/** Takes each frame through the admission, acceptance and session machines, and carries out what they decide. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Acceptance from "../machines/server/Acceptance.ts"
import * as Admission from "../machines/server/Admission.ts"
import * as Session from "../machines/server/Session.ts"
import { type Id, keyOf, type Notification, type Parsed, type Request, type Response } from "../protocol/JsonRpc.ts"
import type { Revision } from "../protocol/Revision.ts"
import * as Outcome from "../runtime/Outcome.ts"
import * as Batches from "./Batches.ts"
import * as Dispatch from "./Dispatch.ts"
import { accepted, type Handled, type Outgoing, refused, silence, unavailable } from "./Outgoing.ts"
import type { Sender } from "./Backend.ts"
import { inSession } from "./Sessions.ts"
import { legacySender, modernSender, type Source } from "./Source.ts"
import type { State } from "./State.ts"

const idOf = (parsed: Parsed): Id | undefined => (parsed._tag === "Request" ? parsed.message.id : undefined)

const run = (state: State, message: Request, sender: Sender, rule: string, { headers, send }: Source): Handled => {
  const { config, draining } = state
  const group = sender.connection ?? sender.peer.session
  const running = group === undefined ? undefined : state.inFlight.of(group)
  const { command } = Admission.request({
    config,
    message,
    onHttp: headers !== undefined,
    group,
    draining,
    inFlight: running?.size ?? 0,
    duplicate: running?.has(keyOf(message.id))
  })
  if (command._tag === "Refuse") return refused(command.id, command)
  const work = Dispatch.respond(state, { request: message, sender, rule, headers, group, send })
  return Effect.map(state.inFlight.run(group, message.id, work, command.detached), (response) => response ?? silence)
}

const hear = (state: State, message: Notification, sender: Sender, { headers }: Source): Handled => {
  const { config, draining } = state
  const { peer } = sender
  const group = sender.connection ?? peer.session
  const tally = headers && `notifications of ${peer.session ?? peer.caller ?? ""}`
  const inFlight = tally === undefined ? 0 : (state.inFlight.of(tally)?.size ?? 0)
  const onHttp = headers !== undefined
  const { command } = Admission.notification({ config, message, onHttp, group, draining, inFlight })
  switch (command._tag) {
    case "Refuse":
      return refused(command.id, command)
    case "Ignore":
      return Effect.succeed(accepted)
    case "Cancel":
      return Effect.as(state.signal({ _tag: "Cancel", session: command.group, id: command.id }), accepted)
    case "Hear": {
      const heard = Effect.catchCause(
        Effect.suspend(() => state.backend.hear(message, sender, command.lifecycle)),
        (cause) => Outcome.errorOf(message.method, cause)
      )
      return Effect.as(state.inFlight.run(tally, crypto.randomUUID(), heard, true), accepted)
    }
  }
}

const serve = (
  state: State,
  message: Request | Notification,
  sender: Sender,
  rule: string,
  source: Source
): Handled => {
  state.count(rule, sender.revision)
  return "id" in message ? run(state, message, sender, rule, source) : hear(state, message, sender, source)
}

/** Read from the text, because a result that cannot be sent becomes an error only there. */
const isResult = ({ text }: Outgoing): boolean => text !== "" && "result" in JSON.parse(text)

const initialize = (state: State, request: Request, revision: Revision, rule: string, source: Source): Handled => {
  const record = Session.open(source.sessions, revision.version, { params: request.params, caller: source.caller })
  if ("_tag" in record) return refused(request.id, record)
  const at = (phase: Admission.Handshake["phase"]): Admission.HandshakeCommand =>
    Admission.handshake({ config: state.config, id: request.id, phase, draining: state.draining }).command
  const asked = at("asked")
  if (asked._tag === "Refuse") return refused(asked.id, asked)
  return Effect.flatMap(source.open(record), (stored) => {
    const opened = at(stored ? "stored" : "full")
    if (opened._tag === "Refuse") return refused(opened.id, opened)
    return Effect.onExit(serve(state, request, legacySender(state, revision, record, source), rule, source), (exit) => {
      const ended = at(Exit.isSuccess(exit) && isResult(exit.value) ? "answered" : "failed")
      return Effect.ignore(source.settle(ended._tag === "Keep"))
    })
  })
}

const accept = (state: State, message: Request | Notification, source: Source): Handled => {
  const { method, params } = message
  const { command, decision } = Acceptance.step(state.config, message, source.headers)
  const id = "id" in message ? message.id : undefined
  switch (command._tag) {
    case "Modern":
      return serve(state, message, modernSender(command.revision, params, source), decision.rule, source)
    case "Initialize":
      return initialize(state, message as Request, command.revision, decision.rule, source)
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
      return refused(id, command)
  }
}

const settle = (state: State, response: Response, source: Source): Handled =>
  inSession(state, source, { kind: "other" }, undefined, (_revision, record) =>
    record === undefined || source.id === undefined
      ? Effect.succeed(accepted)
      : Effect.as(state.signal({ _tag: "Answer", session: source.id, response }), accepted)
  )

const admit = (state: State, parsed: Parsed, source: Source, batched: boolean): Handled => {
  const { command } = Admission.frame({ config: state.config, parsed, headers: source.headers, batched })
  switch (command._tag) {
    case "Accept":
      return accept(state, command.message, source)
    case "Cancel":
      state.inFlight.cancel(source.id ?? "", command.id)
      return Effect.succeed(accepted)
    case "Settle": {
      const { response, refusal } = command
      const settled = settle(state, response, source)
      return refusal === undefined ? settled : Effect.andThen(settled, refused(refusal.id, refusal))
    }
    case "Split": {
      // An outage is reported item by item, because the others may have run.
      const each = (item: Parsed): Effect.Effect<Batches.Part> =>
        Effect.map(handle(state, item, source, true), (outgoing) => ({ ...outgoing, id: idOf(item) ?? null }))
      return inSession(state, source, { kind: "batch" }, null, () =>
        Effect.map(Effect.forEach(command.items, each, { concurrency: "unbounded" }), (parts) =>
          Batches.join(parts, state.limits)
        )
      )
    }
    case "Refuse":
      return refused(command.id, command)
  }
}

/** Answers one frame's worth of messages, or one item of a batch. */
export const handle = (state: State, parsed: Parsed, source: Source, batched = false): Effect.Effect<Outgoing> =>
  Effect.catch(admit(state, parsed, source, batched), (error) => unavailable(idOf(parsed), error))
