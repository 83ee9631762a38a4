/**
 * What a client does with the answer to a call, once it has a verdict.
 *
 * Servers get redeployed and sessions get lost, and a lazy, pinned or stored version is only a guess, so every answer
 * is also evidence. One law bounds what may be done about it: a request runs at most once. It is sent again only after
 * a refusal that came before execution.
 */
import type { Decision } from "../../protocol/Decision.ts"
import { Code } from "../../protocol/JsonRpc.ts"
import type { Era } from "../../protocol/Revision.ts"
import { type Answer, describe, hasCode, hasStatus, hasStatusClass, isDenied, isForeign, mutual } from "./Answer.ts"
import { backoffMs, type Config } from "./ClientConfig.ts"
import type { Prior } from "./detection/Model.ts"
import * as Failure from "./Failure.ts"
import { decisionOf, firstMatch, otherwise, type Rule, type RuleInfo, Spec } from "../Rule.ts"

/** What one call has been through. */
export interface State {
  /** Whether it has had its one new negotiation. */
  readonly renegotiated: boolean
  /** The modern versions that it was retried at after -32022. */
  readonly tried: ReadonlyArray<string>
  /** How often it was sent again after a wait. */
  readonly retries: number
  /** Whether the tools have been listed again for it. */
  readonly relisted: boolean
}

/** The state of a new call. */
export const initial: State = { renegotiated: false, tried: [], retries: 0, relisted: false }

/** An answer to a call, and the terms on which the call was sent. */
export interface Event {
  /** The call's method. */
  readonly method: string
  /** The era of `version`. */
  readonly era: Era
  /** The revision that the call was sent in. */
  readonly version: string
  /** Whether the version was a guess that no answer had borne out. */
  readonly assumed: boolean
  /** Whether the call carried a session id. */
  readonly inSession: boolean
  /** What came back. */
  readonly answer: Answer
}

/** What to do with the call. With `doubt`, the verdict is dropped, so that the next call negotiates. */
export type Command =
  | { readonly _tag: "Deliver"; readonly doubt: boolean }
  | { readonly _tag: "Fail"; readonly failure: Failure.Failure; readonly doubt: boolean }
  /** Keep waiting for its answer. With `doubt`, negotiate meanwhile. */
  | { readonly _tag: "Wait"; readonly doubt: boolean }
  /** Send it again after a wait. */
  | { readonly _tag: "Retry"; readonly ms: number }
  /** List the tools, to learn their header parameters, and send it again. */
  | { readonly _tag: "Relist" }
  /** Negotiate, and send it again. With `unlessChanged`, fail that way if the version turns out the same. */
  | { readonly _tag: "Renegotiate"; readonly prior: Prior; readonly unlessChanged?: Failure.Failure }

/** The next state, what to do, and why. */
export interface Step {
  /** Pass it with the call's next answer. */
  readonly state: State
  /** What to do with the call. */
  readonly command: Command
  /** The rule that fired. */
  readonly decision: Decision
}

interface Input {
  readonly config: Config
  readonly state: State
  readonly call: Event
  readonly answer: Answer
}

type Move = Omit<Step, "decision">

const fail = ({ state }: Input, failure: Failure.Failure, doubt = false): Move => ({
  state,
  command: { _tag: "Fail", failure, doubt }
})

const renegotiate = ({ state }: Input, prior: Prior, unlessChanged?: Failure.Failure): Move => ({
  state: { ...state, renegotiated: true },
  command: { _tag: "Renegotiate", prior, ...(unlessChanged && { unlessChanged }) }
})

/** The answer as the caller's error, with nothing added but a hint. */
const asError = ({ call, answer }: Input, hint = ""): Failure.Failure =>
  answer.error === undefined
    ? { _tag: "ConnectionFailed", message: `${Failure.answered(call.method, answer)}${hint}` }
    : { _tag: "RpcError", code: answer.error.code, data: answer.error.data, message: answer.error.message + hint }

const guessHint = ({ config, call }: Input): string =>
  `${config.mode === "pinned" ? `This client is pinned to ${call.version}` : `This client assumed ${call.version}`} and sent no probe, ` +
  `and a legacy server may fail this way.${config.mode === "pinned" ? " Use mode auto to fall back to initialize." : ""}`

const isUnsupported = ({ call, answer }: Input): boolean =>
  call.era === "modern" && hasCode(answer, Code.UnsupportedVersion)

const retryable = ({ config, state, answer }: Input): ReadonlyArray<string> =>
  mutual(config.modern, answer).filter((version) => !state.tried.includes(version))

/** An HTTP refusal that no modern server gives: those are 404 with -32601, and 400 with -32602 or a modern code. */
const isLegacyRefusal = ({ call, answer }: Input): boolean =>
  call.era === "modern" &&
  hasStatusClass(answer, 4) &&
  !hasStatus(answer, 413) &&
  !hasCode(answer, Code.InvalidParams) &&
  !(hasStatus(answer, 404) && hasCode(answer, Code.MethodNotFound))

/** The errors with which legacy servers turn away a request that comes before `initialize`. */
const isTurnedAway = (answer: Answer): boolean =>
  hasCode(answer, Code.InvalidRequest, Code.MethodNotFound, Code.InvalidParams) ||
  /not (?:\w+ )?initiali[sz]ed|(?:before|during session) initiali[sz]/i.test(answer.error?.message ?? "")

/** The codes with which transports refuse a request before they dispatch it. The SDKs use -32000 and -32001. */
const gateCodes = [Code.ParseError, Code.InvalidRequest, Code.UnsupportedVersion, Code.HeaderMismatch, -32000, -32001]

/** Some servers put a handler's own error under a 4xx status, and then the status does not show that nothing ran. */
const mayBeHandlers = (answer: Answer): boolean =>
  answer.error !== undefined && !hasCode(answer, ...gateCodes) && !/session|initiali[sz]/i.test(answer.error.message)

/** A refusal by status, which comes before any handler runs. */
const contradicts = (input: Input): boolean => {
  const { call, answer } = input
  if (mayBeHandlers(answer)) return false
  if (call.era === "modern") return isLegacyRefusal(input)
  return (
    hasStatus(answer, 400, 404) && (call.inSession || hasCode(answer, Code.UnsupportedVersion, Code.HeaderMismatch))
  )
}

/** An error that the other era would give, but that a handler could give too. */
const hints = (input: Input): boolean => {
  const { call, answer } = input
  return call.era === "modern"
    ? hasStatus(answer, 400) || isLegacyRefusal(input) || (call.assumed && isTurnedAway(answer))
    : hasStatus(answer, 400, 404, 405) || hasCode(answer, Code.UnsupportedVersion, Code.HeaderMismatch)
}

/** Whether the call went out under a guess that a negotiation could correct. */
const isGuess = ({ config, call }: Input): boolean => call.assumed && config.mode !== "pinned"

const doubted: Prior = { _tag: "Doubted" }

const table: ReadonlyArray<Rule<Input, Move>> = [
  {
    id: "call.result",
    given: "A result in the era's own form",
    outcome: "Deliver it",
    spec: Spec.resultType,
    when: ({ call, answer: { result } }) =>
      result !== undefined && (call.era === "legacy" || result.resultType !== undefined),
    decide: ({ state }) => ({ state, command: { _tag: "Deliver", doubt: false } })
  },
  {
    id: "call.no-result-type",
    given: "A result with no resultType, from a server held to be modern",
    outcome: "Deliver it, warn, and check the verdict before the next call",
    spec: Spec.resultType,
    field: "Many legacy servers run a modern request under their own rules.",
    when: ({ answer }) => answer.result !== undefined,
    decide: ({ state }) => ({ state, command: { _tag: "Deliver", doubt: true } })
  },
  {
    id: "call.silent",
    given: "Silence on a shared stream for the probe timeout, under an assumed version",
    outcome: "It may be running: keep waiting, and probe meanwhile unless the version is pinned",
    spec: Spec.stdio,
    when: ({ answer }) => answer.silence === true,
    decide: ({ config, state }) => ({ state, command: { _tag: "Wait", doubt: config.mode !== "pinned" } })
  },
  {
    id: "call.unreachable",
    given: "The request could not be sent",
    outcome: "Fail; nothing ran",
    spec: Spec.sending,
    when: ({ answer }) => answer.fault?.kind === "unreachable",
    decide: (input) => fail(input, Failure.unreachable(input.answer.fault))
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
    id: "call.denied",
    given: "401 or 403",
    outcome: "Fail with the status and the challenge",
    spec: Spec.authorization,
    when: ({ answer }) => isDenied(answer),
    decide: (input) => fail(input, Failure.denied(input.config, input.call.method, input.answer))
  },
  {
    id: "call.throttled",
    given: "408 or 429",
    outcome: "Nothing ran: wait and send it again",
    spec: Spec.http,
    field: "A rate limiter refuses before the server sees the request. A 502, 503 or 504 may come after it has run.",
    when: ({ config, state, answer }) =>
      hasStatus(answer, 408, 429) &&
      state.retries < config.retries &&
      (answer.http?.retryAfterMs ?? 0) < config.deadlineMs,
    decide: ({ state, answer }) => ({
      state: { ...state, retries: state.retries + 1 },
      command: { _tag: "Retry", ms: backoffMs(state.retries, answer.http?.retryAfterMs) }
    })
  },
  {
    id: "call.unavailable",
    given: "The same with no retries left",
    outcome: "Fail; nothing ran",
    spec: Spec.http,
    when: ({ answer }) => hasStatus(answer, 408, 429),
    decide: (input) => fail(input, Failure.unavailable(input.call.method, input.answer))
  },
  {
    id: "call.not-mcp",
    given: "A 2xx with content that is not MCP, or a redirect that is not followed",
    outcome: "Fail, naming what came",
    spec: Spec.sending,
    when: ({ answer }) => isForeign(answer),
    decide: (input) => fail(input, Failure.notMcp(input.call.method, input.answer))
  },
  {
    id: "call.lost",
    given: "The process exits, the stream breaks, or a 2xx or 5xx holds no response",
    outcome: "Fail: the outcome is unknown, so it is not sent again",
    spec: Spec.exit,
    field: "The specification has clients send a lost request again, but a tool call may not be safe to repeat.",
    when: ({ answer }) => answer.error === undefined && !hasStatusClass(answer, 4),
    decide: (input) => {
      const { call, answer } = input
      const advice = `It may or may not have run, so it was not sent again.${call.assumed ? ` ${guessHint(input)}` : ""}`
      const fault = answer.fault ?? { kind: "network", message: `the server sent ${describe(answer)}` }
      const message = Failure.explain(`The outcome of ${call.method} is unknown`, fault, advice)
      return fail(input, { _tag: "OutcomeUnknown", message }, isGuess(input))
    }
  },
  {
    id: "call.retry",
    given: "In the modern era, -32022 with a mutual modern version that has not been retried",
    outcome: "Send it again at that version",
    spec: Spec.negotiation,
    when: (input) => isUnsupported(input) && retryable(input).length > 0,
    decide: (input) => {
      const version = retryable(input)[0] as string
      return {
        state: { ...input.state, tried: [...input.state.tried, version] },
        command: { _tag: "Renegotiate", prior: { _tag: "Listed", version } }
      }
    }
  },
  {
    id: "call.lists-legacy",
    given: "The same, with no mutual modern version but a mutual legacy one",
    outcome: "Send initialize at that version, then the call again",
    spec: Spec.negotiation,
    field: "Legacy-only servers built on dual-era SDKs refuse with -32022 and list their legacy versions.",
    when: (input) =>
      isUnsupported(input) &&
      !input.state.renegotiated &&
      mutual(input.config.modern, input.answer).length === 0 &&
      mutual(input.config.legacy, input.answer).length > 0,
    decide: (input) =>
      renegotiate(input, { _tag: "Listed", version: mutual(input.config.legacy, input.answer)[0] as string })
  },
  {
    id: "call.nothing-mutual",
    given: "The same, with nothing left to try",
    outcome: "Fail, naming both lists",
    spec: Spec.negotiation,
    when: isUnsupported,
    decide: (input) => {
      const { config, call, answer } = input
      return fail(input, Failure.exhausted(config, call.method, answer), config.mode !== "pinned")
    }
  },
  {
    id: "call.relist",
    given: "In the modern era, 400 with -32020 to tools/call; once",
    outcome: "List the tools to learn their header parameters, and send it again",
    spec: "2026-07-28/basic/transports/streamable-http#client-behavior",
    when: ({ state, call, answer }) =>
      call.era === "modern" &&
      call.method === "tools/call" &&
      !state.relisted &&
      hasStatus(answer, 400) &&
      hasCode(answer, Code.HeaderMismatch),
    decide: ({ state }) => ({ state: { ...state, relisted: true }, command: { _tag: "Relist" } })
  },
  {
    id: "call.modern-refusal",
    given: "In the modern era, -32020 or -32021",
    outcome: "Fail with the cause",
    spec: Spec.http,
    when: ({ call, answer }) => call.era === "modern" && hasCode(answer, Code.HeaderMismatch, Code.MissingCapability),
    decide: (input) =>
      fail(
        input,
        hasCode(input.answer, Code.HeaderMismatch)
          ? Failure.modernRefusal(input.call.method, input.answer)
          : asError(input)
      )
  },
  {
    id: "call.pinned",
    given: "A pinned version's first request fails as it would on a legacy server",
    outcome: "Fail, and say that the server may be legacy",
    spec: Spec.matrix,
    when: (input) =>
      input.config.mode === "pinned" &&
      input.call.assumed &&
      (hints(input) || hasCode(input.answer, Code.InternalError, -32000)),
    decide: (input) => {
      const { config, call, answer } = input
      const what = Failure.answered(call.method, answer)
      return contradicts(input)
        ? fail(input, Failure.mismatch(config, [], `${what} That is how a legacy server refuses a modern request.`))
        : fail(input, { ...asError(input), message: `${what} ${guessHint(input)}` })
    }
  },
  {
    id: "call.lazy-refused",
    given: "A 4xx that no modern server gives, to the lazy opening",
    outcome: "The server is legacy: fall back, and send it again",
    spec: Spec.http,
    when: (input) =>
      input.config.opening === "lazy" && input.call.assumed && !input.state.renegotiated && contradicts(input),
    decide: (input) => renegotiate(input, { _tag: "Refused" })
  },
  {
    id: "call.contradicted",
    given:
      "The same under any modern verdict; 404 or 400 on a session; 400 with -32022 or -32020 in the legacy era. Once, and not with an error that may be a handler's",
    outcome: "Drop the verdict, negotiate, and send it again",
    spec: Spec.sessions,
    field: "Several released servers answer a lost session with 400 where the specification has 404.",
    when: (input) => !input.state.renegotiated && contradicts(input),
    decide: (input) => renegotiate(input, doubted)
  },
  {
    id: "call.suspect",
    given: "An error that the other era would give, but that a handler could give too; once",
    outcome: "Check the verdict, and send it again only if the version has changed",
    spec: Spec.eras,
    field: "-32602 is both a legacy server's answer before initialize and a modern server's to an unknown tool.",
    when: (input) => !input.state.renegotiated && hints(input),
    decide: (input) => renegotiate(input, doubted, asError(input))
  },
  {
    id: "call.error",
    given: "Any other error",
    outcome: "Give it to the caller",
    spec: Spec.errors,
    when: otherwise,
    decide: (input) => fail(input, asError(input), contradicts(input) || isGuess(input))
  }
]

/** Every rule, in the order in which they are tried. */
export const rules: ReadonlyArray<RuleInfo> = table

/** Takes one answer. */
export const step = (config: Config, state: State, call: Event): Step => {
  const input = { config, state, call, answer: call.answer }
  const rule = firstMatch(table, input)
  const move = rule.decide(input)
  const evidence = call.answer.result === undefined ? describe(call.answer) : "a result"
  return {
    state: move.state,
    command: move.command,
    decision: decisionOf(rule, evidence, `${call.method} ${call.version}`)
  }
}
