/** Carries out the session machine's commands, and shapes what is published for a legacy session. */
import * as Effect from "effect/Effect"
import * as Session from "../machines/server/Session.ts"
import * as Changes from "../protocol/Changes.ts"
import { covers } from "../protocol/Envelope.ts"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import * as Revision from "../protocol/Revision.ts"
import * as Translate from "../protocol/translate/Translate.ts"
import * as Weight from "../protocol/Weight.ts"
import * as Log from "../runtime/Log.ts"
import type { Claim } from "./Budget.ts"
import { type Handled, refused } from "./Outgoing.ts"
import { logLevelOf, type Source } from "./Source.ts"
import type { State } from "./State.ts"

const revisionOf = (state: State, record: Session.State): Revision.Revision | undefined =>
  state.config.legacy.find(({ version }) => version === record?.version)

/** A store outside this process gives each reader a copy of its own. */
export const weightOfLoaded = (state: State, record: Session.State): number =>
  record === undefined || state.memory !== undefined ? 0 : Weight.ofKept(record)

/** Asks the session machine, stores the record that it returns, and goes on unless it refuses. */
export const inSession = (
  state: State,
  source: Source,
  claim: Claim,
  about: Pick<Session.Event, "kind" | "method" | "params">,
  id: JsonRpc.Id | null | undefined,
  next: (revision: Revision.Revision, record: Session.State, rule: string) => Handled
): Handled =>
  Effect.flatMap(source.load(), (record) => {
    claim.set(claim.bytes + (source.headers === undefined ? 0 : weightOfLoaded(state, record)))
    if (record !== undefined && record.owner === source.caller) source.speaks(record.version)
    const event = {
      kind: about.kind,
      method: about.method,
      params: about.params,
      headers: source.headers,
      caller: source.caller
    }
    const { state: after, command, decisions, warning } = Session.step(source.sessions, record, event)
    const proceed = (): Handled => {
      if (command._tag === "Serve") return next(command.revision, after, decisions[0]?.rule ?? "")
      const passedOn = command._tag === "Acknowledge" && state.relays && revisionOf(state, after)
      if (passedOn) return next(passedOn, after, decisions.at(-1)?.rule ?? "")
      state.count(decisions.at(-1)?.rule ?? "", record && { era: "legacy", version: record.version })
      if (command._tag === "Refuse") return refused(id, command)
      const text = state.codec.stringify(JsonRpc.result(id ?? 0, {}))
      return Effect.succeed({ status: 200, text, owed: true, outcome: "ok" })
    }
    if (after === record) return proceed()
    const grows = (after?.subscriptions.length ?? 0) > (record?.subscriptions.length ?? 0)
    const refusal = grows ? claim.resize(claim.bytes, "work") : undefined
    if (refusal !== undefined) return refused(id, refusal)
    // The step is taken again on whatever the store holds by then, so that a concurrent change is not lost.
    const stored = source.update((latest) => Session.step(source.sessions, latest, event).state ?? latest)
    return Effect.flatMap(warning === undefined ? stored : Effect.andThen(stored, Log.warning(warning)), proceed)
  })

/** A notification as a legacy session must get it, if at all. One that is addressed to it is in its shape already. */
export const forSession = (
  state: State,
  record: Session.State,
  change: JsonRpc.Notification,
  isAddressed: boolean
): JsonRpc.Notification | undefined => {
  const revision = revisionOf(state, record)
  if (record === undefined || revision === undefined) return undefined
  const { method, params } = change
  if (!Revision.allows(revision, method)) return undefined
  if (isAddressed) return change
  const filter = { resourceSubscriptions: record.subscriptions }
  if (method === Changes.resourceUpdated && !Changes.matches(filter, change)) return undefined
  if (method === "notifications/message" && !covers(logLevelOf(state, record), params?.level)) return undefined
  return JsonRpc.notification(method, Translate.params(method, params, revision))
}
