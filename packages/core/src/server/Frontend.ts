/** A server that speaks for another one, through a backend. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Observer } from "../protocol/Activity.ts"
import type { Options, Server } from "./Api.ts"
import type { Backend, Frontend, Session } from "./Backend.ts"
import { Account, Claim } from "./Budget.ts"
import * as Reading from "./Reading.ts"
import * as ServerHandle from "./ServerHandle.ts"
import * as State from "./State.ts"

const sessionOf = (state: State.State, id: string): Session => ({
  tell: (notification) => state.subscribers.tell(notification, id),
  ask: (question, send) => state.questions.ask(id, question, send),
  isListening: () => state.subscribers.at(id) !== undefined,
  stream: Effect.map(state.subscribers.reach(id), ({ send }) => send),
  keep: Effect.ignore(state.store.touch(id, state.limits)),
  drop: Effect.ignore(state.store.remove(id))
})

const upstreamOf = ({ budget, codec }: State.State): Frontend["upstream"] => {
  const account = new Account(budget)
  return { codec: Reading.codecFor(codec, account), intake: Reading.fromServer(account) }
}

const hold: Frontend["hold"] = ({ account }, bytes) => {
  const claim = new Claim(account)
  const refusal = claim.resize(bytes, "work")
  return refusal === undefined ? () => claim.release() : { ...refusal.error, status: refusal.status }
}

export const make = (
  options: Pick<Options, "info" | "capabilities" | "inputTimeout" | "limits">,
  observer: Observer | undefined,
  backend: (frontend: Frontend) => Backend
): Effect.Effect<Server, never, Scope.Scope> => {
  const behind = (state: State.State): Backend =>
    backend({
      limits: state.limits,
      modern: state.config.modern,
      session: (id) => sessionOf(state, id),
      upstream: upstreamOf(state),
      hold
    })
  return Effect.map(State.make({ ...options, handlers: {} }, behind, { observer }), ServerHandle.make)
}
