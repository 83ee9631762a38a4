/** Answers that say nothing about the era, whichever message they answer. These rules come before the others. */
import * as Revision from "../../../protocol/Revision.ts"
import { hasStatus, isDenied, isForeign } from "../Answer.ts"
import * as Failure from "../Failure.ts"
import { type Rule, Spec } from "../../Rule.ts"
import type { Answered, Move } from "./Model.ts"
import { ask, fail, mayFallBack, pause } from "./Moves.ts"

/** A browser hides network errors as it hides CORS refusals, but a server that has answered a probe lets probes in. */
const mayBeCors = ({ state, to, answer }: Answered): boolean =>
  answer.fault?.kind === "opaque" && !(state.modern && to.method === "server/discover")

const isTransient = (input: Answered): boolean =>
  input.answer.fault === undefined ? hasStatus(input.answer, 408, 429, 502, 503, 504) : !mayBeCors(input)

/** Whether a probe's refusal may come from something in front of a legacy server, so that `initialize` should decide. */
export const mayBeGateway = ({ state, config, to, answer }: Answered): boolean =>
  to.method === "server/discover" &&
  mayFallBack(state) &&
  (answer.fault?.kind === "opaque" || (isDenied(answer) && (answer.http?.credentials ?? config.traits.credentials)))

export const exchangeRules: ReadonlyArray<Rule<Answered, Move>> = [
  {
    id: "exchange.headerless",
    given: "A browser hides why notifications/initialized failed, in a revision that has no version header; once",
    outcome: "Send it again, and the rest of the session, without that header",
    spec: Spec.legacyHeader,
    field: "A CORS list written for such a revision does not allow the header, so the browser sends nothing.",
    when: ({ state, to, answer }) =>
      answer.fault?.kind === "opaque" &&
      to.method === "notifications/initialized" &&
      !state.headerless &&
      !Revision.find(to.version)?.features.versionHeader,
    decide: ({ state, to }) => ask({ ...state, headerless: true }, to.method, to.version)
  },
  {
    id: "exchange.unreachable",
    given: "The connection is refused, or a browser hides why initialize failed",
    outcome: "Fail at once",
    spec: Spec.sending,
    when: (input) => input.answer.fault?.kind === "unreachable" || (mayBeCors(input) && !mayBeGateway(input)),
    decide: ({ state, answer }) => fail(state, Failure.unreachable(answer.fault))
  },
  {
    id: "exchange.transient",
    given:
      "408, 429, 502, 503, 504, a network error, or an opaque failure of a probe once the server has answered as modern",
    outcome: "Says nothing about the era: wait and retry",
    spec: Spec.http,
    field: "Read as legacy, one 429 would downgrade a modern server for good.",
    when: (input) =>
      isTransient(input) &&
      input.state.retries < input.config.retries &&
      (input.answer.http?.retryAfterMs ?? 0) < input.config.deadlineMs,
    decide: pause
  },
  {
    id: "exchange.unavailable",
    given: "408, 429, 502, 503, 504 or a network error, with no retry left or a Retry-After beyond the deadline",
    outcome: "Fail",
    spec: Spec.http,
    when: isTransient,
    decide: ({ state, to, answer }) => fail(state, Failure.unavailable(to.method, answer))
  },
  {
    id: "exchange.denied",
    given: "401 or 403, except to a probe that carried credentials",
    outcome: "Fail with the status and the challenge",
    spec: Spec.authorization,
    field: "An authorisation layer answers before the server does, so its refusal says nothing about the era.",
    when: (input) => isDenied(input.answer) && !mayBeGateway(input),
    decide: ({ state, config, to, answer }) => fail(state, Failure.denied(config, to.method, answer))
  },
  {
    id: "exchange.unreadable",
    given: "The answer passes a limit, or answers initialize with a broken envelope",
    outcome: "Fail, naming the fault",
    spec: Spec.errors,
    when: ({ to, answer: { unreadable } }) =>
      unreadable !== undefined && (unreadable.limit !== undefined || to.method === "initialize"),
    decide: ({ state, to, answer }) => fail(state, Failure.unreadable(to.method, answer))
  },
  {
    id: "exchange.not-mcp",
    given: "A 2xx with HTML or other content that is not MCP, or a redirect that is not followed",
    outcome: "Fail, naming what came",
    spec: Spec.sending,
    when: ({ to, answer }) => isForeign(answer) && to.method !== "notifications/initialized",
    decide: ({ state, to, answer }) => fail(state, Failure.notMcp(to.method, answer))
  }
]
