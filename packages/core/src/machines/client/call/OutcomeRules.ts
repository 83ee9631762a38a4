/** The answers that end a call, or leave it waiting. None of these rules sends a request again. */
import { Code } from "../../../protocol/JsonRpc.ts"
import { otherwise, type Rule, Spec } from "../../Rule.ts"
import { describe, hasCode, hasStatusClass, isForeign } from "../Answer.ts"
import * as Failure from "../Failure.ts"
import type { Input, Move } from "./Model.ts"
import { fail, guessHint, isGuess, serverError } from "./Moves.ts"
import { controlOf, isBare, isReserved, needsControl } from "./Proof.ts"

const outcomeUnknown = (input: Input): Failure.Failure => {
  const { call, answer } = input
  const advice = `It may or may not have run, so it was not sent again.${call.assumed ? ` ${guessHint(input)}` : ""}`
  const fault = answer.fault ?? { kind: "network", message: `the server sent ${describe(answer)}` }
  return { _tag: "OutcomeUnknown", message: Failure.explain(`The outcome of ${call.method} is unknown`, fault, advice) }
}

/** What the caller is told of a request that may have run. */
export const mayHaveRun = (input: Input): Failure.Failure => serverError(input) ?? outcomeUnknown(input)

/** Whether the control got past the checks that come before dispatch. */
const controlPassed = ({ call, call: { control } }: Input): boolean =>
  control !== undefined &&
  (control.result !== undefined || (!isBare(control) && !isReserved({ ...call, answer: control })))

/** Answers that mean the same with or without proof. These rules come before the others. */
export const plainRules: ReadonlyArray<Rule<Input, Move>> = [
  {
    id: "call.result",
    given: "A result in the era's own form, or a notification that the transport has accepted",
    outcome: "Deliver it",
    spec: Spec.resultType,
    when: ({ call, answer }) =>
      call.notification
        ? answer.fault === undefined && (answer.http === undefined || hasStatusClass(answer, 2))
        : answer.result !== undefined && (call.era === "legacy" || answer.result.resultType !== undefined),
    decide: ({ state }) => ({ state, command: { _tag: "Deliver", doubt: false } })
  },
  {
    id: "call.no-result-type",
    given: "A result with no resultType, from a server held to be modern",
    outcome: "Deliver it, warn, and check the verdict before the next call",
    spec: Spec.resultType,
    field: "Many legacy servers run a modern request under their own rules.",
    when: ({ call, answer }) => answer.result !== undefined && !call.notification,
    decide: ({ state }) => ({ state, command: { _tag: "Deliver", doubt: true } })
  },
  {
    id: "call.silent",
    given: "Silence on a shared stream for the probe timeout, or a garbled reply, under an assumed version",
    outcome: "It may be running: keep waiting, and probe meanwhile unless the version is pinned and nothing has come",
    spec: Spec.stdio,
    when: ({ answer }) => answer.silence === true,
    decide: ({ config, state, answer }) => ({
      state,
      command: { _tag: "Wait", doubt: config.mode !== "pinned" || answer.unreadable !== undefined }
    })
  },
  {
    id: "call.unreadable",
    given: "The answer passes a limit, or its envelope is broken",
    outcome: "Fail, naming the fault",
    spec: Spec.errors,
    when: ({ answer }) => answer.unreadable !== undefined,
    decide: (input) => fail(input, Failure.unreadable(input.call.method, input.answer), isGuess(input))
  },
  {
    id: "call.not-mcp",
    given: "A 2xx with content that is not MCP, or a redirect that is not followed",
    outcome: "Fail, naming what came",
    spec: Spec.sending,
    when: ({ answer }) => isForeign(answer) && isBare(answer),
    decide: (input) => fail(input, Failure.notMcp(input.call.method, input.answer))
  },
  {
    id: "call.modern-refusal",
    given: "In the modern era, -32021",
    outcome: "Give it to the caller",
    spec: Spec.http,
    when: ({ call, answer }) => call.era === "modern" && hasCode(answer, Code.MissingCapability),
    decide: (input) => fail(input, mayHaveRun(input))
  }
]

/** Answers that do not prove that the request did not run. */
export const unprovenRules: ReadonlyArray<Rule<Input, Move>> = [
  {
    id: "call.control",
    given:
      "An error with the request's id, under a 4xx or an assumed version, or 400 to a notification, and no control has been sent. A modern server's 404 with -32601 needs none",
    outcome: "A handler may have given it: send a control on the same terms",
    spec: Spec.errors,
    field:
      "Many servers put the id on a refusal that came before dispatch, and others put a handler's error under 400.",
    when: ({ call }) => call.control === undefined && needsControl(call),
    decide: (input) => ({
      state: input.state,
      command: { _tag: "Fail", failure: mayHaveRun(input), doubt: true, control: controlOf(input.call) }
    })
  },
  {
    id: "call.unexplained",
    given: "The control gets no JSON-RPC answer with its id in the probe timeout, or has its version refused",
    outcome: "Give the call's error to the caller, and negotiate before the next call",
    spec: Spec.errors,
    when: (input) => needsControl(input.call) && !controlPassed(input),
    decide: (input) => {
      const failure = mayHaveRun(input)
      const message = failure.message + Failure.refusedNext(input.config, input.call.control ?? {})
      return fail(input, { ...failure, message }, true)
    }
  },
  {
    id: "call.lost",
    given: "The process exits, the stream breaks, or a 2xx, 413 or 5xx holds no response",
    outcome: "Fail: the outcome is unknown, so it is not sent again",
    spec: Spec.exit,
    field: "The specification has clients send a lost request again, but a tool call may not be safe to repeat.",
    when: (input) => serverError(input) === undefined,
    decide: (input) => fail(input, outcomeUnknown(input), isGuess(input))
  },
  {
    id: "call.error",
    given: "Any other error, such as one whose control got any other answer with its id",
    outcome: "Give it to the caller and keep the session, but check an assumed version before the next call",
    spec: Spec.errors,
    when: otherwise,
    decide: (input) => fail(input, mayHaveRun(input), isGuess(input))
  }
]
