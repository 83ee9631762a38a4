/** Takes each frame through the admission, acceptance and session machines, and carries out what they decide. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import * as Acceptance from "../machines/server/Acceptance.ts"
import * as Admission from "../machines/server/Admission.ts"
import * as Session from "../machines/server/Session.ts"
import { type Id, type Notification, type Parsed, type Request, type Response } from "../protocol/JsonRpc.ts"
import type { Revision } from "../protocol/Revision.ts"
import * as Verbatim from "../protocol/Verbatim.ts"
import * as Outcome from "../runtime/Outcome.ts"
import * as Batches from "./Batches.ts"
import { type Claim, overhead } from "./Budget.ts"
import * as Dispatch from "./Dispatch.ts"
import { accepted, type Handled, type Outgoing, refused, silence, unavailable } from "./Outgoing.ts"
import type { Sender } from "./Backend.ts"
import { inSession } from "./Sessions.ts"
import { legacySender, modernSender, type Source } from "./Source.ts"
import type { State } from "./State.ts"

const idOf = (parsed: Parsed): Id | undefined => (parsed._tag === "Request" ? parsed.message.id : undefined)

const run = (state: State, message: Request, sender: Sender, rule: string, source: Source, claim: Claim): Handled => {
  const { config, draining, inFlight } = state
  const { headers, posted, send, keepOpen } = source
  const { id, method } = message
  state.audit?.accepted(message, sender)
  const group = sender.connection ?? sender.peer.session
  const running = inFlight.count(group)
  const { command } = Admission.request({
    config,
    message,
    onHttp: headers !== undefined,
    group,
    draining,
    inFlight: running,
    duplicate: running > 0 && inFlight.has(group, id, source)
  })
  if (command._tag === "Refuse") return refused(command.id, command)
  // A bridge makes a request of its own for each.
  const more =
    (method === "subscriptions/listen" ? overhead.subscription : 0) + (state.relays ? overhead.httpRequest : 0)
  const refusal = claim.resize(claim.bytes + more, "work")
  if (refusal !== undefined) return refused(id, refusal)
  const job = { request: message, sender, rule, headers, posted, group, send, claim, overhead: source.overhead }
  const work = (fiber: Fiber.Fiber<unknown, unknown>): Effect.Effect<Outgoing> => Dispatch.respond(state, job, fiber)
  if (sender.connection !== undefined) return inFlight.runHere(sender.connection, id, source, work)
  const flight = { group, id, source, claim, detached: command.detached, meanwhile: keepOpen }
  return inFlight.run(flight, Effect.withFiber(work), silence)
}

const hear = (state: State, message: Notification, sender: Sender, source: Source, claim: Claim): Handled => {
  const { config, draining } = state
  const { peer } = sender
  const group = sender.connection ?? peer.session
  const onHttp = source.headers !== undefined
  const tally = onHttp ? `notifications of ${peer.session ?? peer.caller ?? ""}` : undefined
  const inFlight = state.inFlight.count(tally)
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
      const flight = { group: tally, id: crypto.randomUUID(), source, claim, detached: true }
      return state.inFlight.run(flight, Effect.as(heard, accepted), accepted)
    }
  }
}

const serve = (
  state: State,
  message: Request | Notification,
  sender: Sender,
  rule: string,
  source: Source,
  claim: Claim
): Handled => {
  state.count(rule, sender.revision)
  source.speaks(sender.revision.version)
  return "id" in message
    ? run(state, message, sender, rule, source, claim)
    : hear(state, message, sender, source, claim)
}

const isResult = ({ outcome }: Outgoing): boolean => outcome === "ok" || outcome === "tool_error"

const initialize = (
  state: State,
  request: Request,
  revision: Revision,
  rule: string,
  source: Source,
  claim: Claim
): Handled => {
  const made = Session.open(source.sessions, revision.version, { params: request.params, caller: source.caller })
  if ("_tag" in made) return refused(request.id, made)
  const record = state.codec.isVerbatim
    ? { ...made, ...Verbatim.detached({ capabilities: made.capabilities, clientInfo: made.clientInfo }) }
    : made
  const at = (phase: Admission.Handshake["phase"]): Admission.HandshakeCommand =>
    Admission.handshake({ config: state.config, id: request.id, phase, draining: state.draining }).command
  const asked = at("asked")
  if (asked._tag === "Refuse") return refused(asked.id, asked)
  const refusal = claim.resize(claim.bytes, "work")
  if (refusal !== undefined) return refused(request.id, refusal)
  return Effect.flatMap(source.open(record), (stored) => {
    const opened = at(stored ? "stored" : "full")
    if (opened._tag === "Refuse") return refused(opened.id, opened)
    return Effect.onExit(
      serve(state, request, legacySender(state, revision, record, source), rule, source, claim),
      (exit) => {
        const ended = at(Exit.isSuccess(exit) && isResult(exit.value) ? "answered" : "failed")
        return Effect.ignore(source.settle(ended._tag === "Keep"))
      }
    )
  })
}

const accept = (state: State, message: Request | Notification, source: Source, claim: Claim): Handled => {
  const { method, params } = message
  const { command, decision } = Acceptance.step(state.config, message, source.headers)
  const id = "id" in message ? message.id : undefined
  switch (command._tag) {
    case "Modern":
      return serve(state, message, modernSender(command.revision, params, source), decision.rule, source, claim)
    case "Initialize":
      return initialize(state, message as Request, command.revision, decision.rule, source, claim)
    case "Legacy":
      return inSession(
        state,
        source,
        claim,
        { kind: id === undefined ? "other" : "request", method, params },
        id,
        (revision, record, rule) =>
          serve(state, message, legacySender(state, revision, record, source), rule, source, claim)
      )
    case "Refuse":
      state.count(decision.rule)
      return refused(id, command)
  }
}

const settle = (state: State, response: Response, source: Source, claim: Claim): Handled =>
  inSession(state, source, claim, { kind: "other" }, undefined, (_revision, record) =>
    record === undefined || source.id === undefined
      ? Effect.succeed(accepted)
      : Effect.as(state.signal({ _tag: "Answer", session: source.id, response }), accepted)
  )

const admit = (state: State, parsed: Parsed, source: Source, claim: Claim, batched: boolean): Handled => {
  const { command } = Admission.frame({ config: state.config, parsed, headers: source.headers, batched })
  switch (command._tag) {
    case "Accept":
      return accept(state, command.message, source, claim)
    case "Cancel":
      state.inFlight.cancel(source.id ?? "", command.id)
      return Effect.succeed(accepted)
    case "Settle": {
      const { response, refusal } = command
      const settled = settle(state, response, source, claim)
      return refusal === undefined ? settled : Effect.andThen(settled, refused(refusal.id, refusal))
    }
    case "Split":
      return inSession(state, source, claim, { kind: "batch" }, null, () =>
        Batches.serve(command.items, claim, state.limits, (item, own) => handle(state, item, source, own, true))
      )
    case "Refuse":
      return refused(command.id, command)
  }
}

/** Answers one frame's worth of messages, or one item of a batch. */
export const handle = (
  state: State,
  parsed: Parsed,
  source: Source,
  claim: Claim,
  batched = false
): Effect.Effect<Outgoing> => {
  const admitted = Effect.catch(admit(state, parsed, source, claim, batched), (error) =>
    unavailable(idOf(parsed), error)
  )
  const { audit, traces } = state
  const handling = traces && parsed._tag === "Request" ? traces(admitted, parsed.message, source.headers) : admitted
  if (audit === undefined) return handling
  if (parsed._tag === "Request") return audit.watch(handling, parsed.message, source.headers)
  // The items of a batch come back here one by one, unless it is refused whole.
  if (parsed._tag === "Batch") {
    return Effect.tap(handling, (last) =>
      last.outcome === "refused" ? audit.watch(Effect.succeed(last), undefined, source.headers) : Effect.void
    )
  }
  return parsed._tag === "Invalid" && !parsed.response ? audit.watch(handling, undefined, source.headers) : handling
}
