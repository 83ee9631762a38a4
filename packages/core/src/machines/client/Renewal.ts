/**
 * When a client whose credentials have been refused gets new ones, and whether it then sends the message again.
 *
 * This happens beneath `Agreement`, which hears only the last answer. A negotiation therefore goes on where it was, and
 * a refusal that new credentials cure is evidence of nothing. Step with each answer to one message until told to stop.
 */
import type { Decision } from "../../protocol/Decision.ts"
import { decisionOf, firstMatch, otherwise, type Rule, type RuleInfo, Spec } from "../Rule.ts"
import { type Answer, describe, hasStatus, isDenied } from "./Answer.ts"
import { changesNothing, isDeniedUnrun } from "./call/Proof.ts"

/** How often one message has been sent again, by the reason. */
export interface State {
  /** With credentials in place of expired ones. */
  readonly renewals: number
  /** With credentials of a wider scope. */
  readonly stepUps: number
  /** For any reason. */
  readonly resends: number
}

/** The state of a new message. */
export const initial: State = { renewals: 0, stepUps: 0, resends: 0 }

/** An answer to a message. */
export interface Event {
  /** What came back. */
  readonly answer: Answer
  /** The message's method, if it has one. */
  readonly method?: string | undefined
  /** Whether the credentials that it carried were taken over from another process, and so may be old themselves. */
  readonly borrowed?: boolean | undefined
  /** For `initialize`, the last answer to the probe before it, if there was one. */
  readonly probed?: Answer | undefined
}

/** What to do next. */
export type Command =
  /** This is the message's answer. */
  | { readonly _tag: "Stop" }
  /** Get new credentials. If there are any, and with `resend`, send the message again. Otherwise stop. */
  | { readonly _tag: "Renew"; readonly stepUp: boolean; readonly resend: boolean }

/** The next state, what to do, and why. */
export interface Step {
  /** Pass it with the message's next answer. */
  readonly state: State
  /** What to do. */
  readonly command: Command
  /** The rule that fired. */
  readonly decision: Decision
}

type Input = Event & { readonly state: State }
type Move = Omit<Step, "decision">

const stepUpSpec = "2026-07-28/basic/authorization#step-up-authorization-flow"

const lacksScope = ({ answer }: Pick<Event, "answer">): boolean =>
  /\berror\s*=\s*"?insufficient_scope\b/i.test(answer.http?.challenge ?? "")

const isCurable = (answer: Answer): boolean => hasStatus(answer, 401) || (isDenied(answer) && lacksScope({ answer }))

const stop = ({ state }: Input): Move => ({ state, command: { _tag: "Stop" } })

const resend = (input: Input, counts: Partial<State>): Move => ({
  state: { ...input.state, ...counts, resends: input.state.resends + 1 },
  command: { _tag: "Renew", stepUp: lacksScope(input), resend: true }
})

const table: ReadonlyArray<Rule<Input, Move>> = [
  {
    id: "renewal.needless",
    given: "Any answer but 401, or 403 with insufficient_scope",
    outcome: "New credentials would not help",
    spec: Spec.authorization,
    when: ({ answer }) => !isCurable(answer),
    decide: stop
  },
  {
    id: "renewal.experiment",
    given: "initialize is refused as the probe before it was, after every renewal",
    outcome: "The credentials are at fault, and not the probe",
    spec: Spec.authorization,
    field: "With other credentials than the probe's, initialize would make a dual-era server look legacy.",
    when: ({ method, answer, probed = {} }) =>
      method === "initialize" && isCurable(probed) && lacksScope({ answer: probed }) === lacksScope({ answer }),
    decide: stop
  },
  {
    id: "renewal.exhausted",
    given: "401 to credentials that were renewed for this message, a third insufficient_scope, or a sixth refusal",
    outcome: "Give up",
    spec: stepUpSpec,
    when: (input) =>
      input.state.resends >= 5 ||
      (lacksScope(input) ? input.state.stepUps >= 2 : input.state.renewals >= 1 && !input.borrowed),
    decide: stop
  },
  {
    id: "renewal.unproven",
    given: "A refusal with the request's id and no challenge, of a request that may change something",
    outcome: "A handler may have given it: renew, but only for later requests",
    spec: Spec.authorization,
    when: ({ answer, method }) => !isDeniedUnrun(answer) && !changesNothing(method),
    decide: ({ state }) => ({ state, command: { _tag: "Renew", stepUp: false, resend: false } })
  },
  {
    id: "renewal.step-up",
    given: "A challenge with insufficient_scope",
    outcome: "Ask for the wider scope, and send it again",
    spec: stepUpSpec,
    when: lacksScope,
    decide: (input) => resend(input, { stepUps: input.state.stepUps + 1 })
  },
  {
    id: "renewal.renew",
    given: "Any other 401",
    outcome: "Get new credentials, and send it again",
    spec: Spec.authorization,
    when: otherwise,
    decide: (input) => resend(input, { renewals: 1 })
  }
]

/** Every rule, in order. */
export const rules: ReadonlyArray<RuleInfo> = table

/** Takes one answer. */
export const step = (state: State, event: Event): Step => {
  const input = { ...event, state }
  const rule = firstMatch(table, input)
  return { ...rule.decide(input), decision: decisionOf(rule, describe(event.answer)) }
}
