/** What to do once there is proof that a request did not run. No other rules send a request again. */
import { Code } from "../../../protocol/JsonRpc.ts"
import { otherwise, type Rule, Spec } from "../../Rule.ts"
import { hasCode, hasStatus, hasStatusClass, isDenied, mutual } from "../Answer.ts"
import { backoffMs } from "../ClientConfig.ts"
import type { Prior } from "../detection/Model.ts"
import * as Failure from "../Failure.ts"
import type { Input, Move } from "./Model.ts"
import { fail, guessHint, serverError } from "./Moves.ts"
import { isReserved, isThrottled, proofOf } from "./Proof.ts"

const isCertain = ({ call }: Input): boolean => proofOf(call) === "certain"

const refusal = (input: Input): Failure.Failure =>
  serverError(input) ?? { _tag: "ConnectionFailed", message: Failure.answered(input.call.method, input.answer) }

const renegotiate = (input: Input, prior: Prior): Move => ({
  state: { ...input.state, renegotiated: true },
  command: { _tag: "Renegotiate", prior, ...(!isCertain(input) && { unlessChanged: refusal(input) }) }
})

const isUnsupported = ({ call, answer }: Input): boolean =>
  call.era === "modern" && hasCode(answer, Code.UnsupportedVersion)

const isMismatched = ({ call, answer }: Input): boolean => call.era === "modern" && hasCode(answer, Code.HeaderMismatch)

const retryable = ({ config, state, answer }: Input): ReadonlyArray<string> =>
  mutual(config.modern, answer).filter((version) => !state.tried.includes(version))

/** An HTTP refusal of a guess that no modern server gives: those are 404 with -32601, and 400 with -32602. */
const showsLegacy = ({ call, answer }: Input): boolean =>
  call.assumed &&
  !call.notification &&
  hasStatusClass(answer, 4) &&
  !hasCode(answer, Code.InvalidParams) &&
  !(hasStatus(answer, 404) && hasCode(answer, Code.MethodNotFound))

/** Whether other terms might be accepted. A process is not given up for an error that may not even be the call's. */
const blamesTerms = ({ call, answer }: Input): boolean =>
  !isThrottled(answer) && (call.assumed || answer.http !== undefined || isReserved(call))

export const refusalRules: ReadonlyArray<Rule<Input, Move>> = [
  {
    id: "call.unreachable",
    given: "The request could not be sent",
    outcome: "Fail; nothing ran",
    spec: Spec.sending,
    when: ({ answer }) => answer.fault !== undefined,
    decide: (input) => fail(input, Failure.unreachable(input.answer.fault))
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
    given: "408 or 429 that is bare or has Retry-After, with a retry left",
    outcome: "Nothing ran: wait and send it again",
    spec: Spec.http,
    field: "A rate limiter refuses before the server sees the request. A 502, 503 or 504 may come after it has run.",
    when: (input) =>
      isThrottled(input.answer) &&
      isCertain(input) &&
      input.state.retries < input.config.retries &&
      (input.answer.http?.retryAfterMs ?? 0) < input.config.deadlineMs,
    decide: ({ state, answer }) => ({
      state: { ...state, retries: state.retries + 1 },
      command: { _tag: "Retry", ms: backoffMs(state.retries, answer.http?.retryAfterMs) }
    })
  },
  {
    id: "call.unavailable",
    given: "408 or 429 that is bare or has Retry-After, with no retry left or a wait beyond the deadline",
    outcome: "Fail; nothing ran",
    spec: Spec.http,
    when: (input) => isThrottled(input.answer) && isCertain(input),
    decide: (input) => fail(input, Failure.unavailable(input.call.method, input.answer))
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
    given: "In the modern era, -32022 with no mutual modern version but a mutual legacy one; once",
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
    given: "In the modern era, -32022 with no version left to try",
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
    when: (input) =>
      isMismatched(input) &&
      input.call.method === "tools/call" &&
      !input.state.relisted &&
      hasStatus(input.answer, 400),
    decide: ({ state }) => ({ state: { ...state, relisted: true }, command: { _tag: "Relist" } })
  },
  {
    id: "call.header-mismatch",
    given: "In the modern era, any other -32020",
    outcome: "Fail with the cause",
    spec: Spec.http,
    when: isMismatched,
    decide: (input) => fail(input, Failure.modernRefusal(input.call.method, input.answer))
  },
  {
    id: "call.pinned",
    given: "A refusal of a request at a pinned version that no answer has borne out, other than 408 or 429",
    outcome: "Fail, and say that the server may be legacy",
    spec: Spec.matrix,
    when: (input) => input.config.mode === "pinned" && input.call.assumed && blamesTerms(input),
    decide: (input) => {
      const { config, call, answer } = input
      const what = Failure.answered(call.method, answer)
      return showsLegacy(input)
        ? fail(input, Failure.mismatch(config, [], `${what} That is how a legacy server refuses a modern request.`))
        : fail(input, { ...refusal(input), message: `${what} ${guessHint(input)}` })
    }
  },
  {
    id: "call.lazy-refused",
    given: "A bare 4xx that no modern server gives, to the lazy opening; once",
    outcome: "The server is legacy: fall back, and send it again",
    spec: Spec.http,
    when: (input) =>
      input.config.opening === "lazy" && !input.state.renegotiated && isCertain(input) && showsLegacy(input),
    decide: (input) => renegotiate(input, { _tag: "Refused" })
  },
  {
    id: "call.contradicted",
    given: "Any other bare 4xx, or in the legacy era -32022 or -32020; once",
    outcome: "Drop the verdict, negotiate, and send it again",
    spec: Spec.sessions,
    field: "Several released servers answer a lost session with 400 where the specification has 404.",
    when: (input) => !input.state.renegotiated && isCertain(input) && blamesTerms(input),
    decide: (input) => renegotiate(input, { _tag: "Doubted" })
  },
  {
    id: "call.suspect",
    given:
      "A control that is refused alike, but not with 408 or 429, or an error with no id on a stream under an assumed version; once",
    outcome: "Check the verdict, and send it again only if the version has changed or a lost session has been replaced",
    spec: Spec.eras,
    field: "-32602 is both a legacy server's answer before initialize and a modern server's to an unknown tool.",
    when: (input) => !input.state.renegotiated && blamesTerms(input),
    decide: (input) => renegotiate(input, { _tag: "Doubted" })
  },
  {
    id: "call.refused",
    given: "Any other refusal, or a second one",
    outcome: "Give it to the caller, and after a second one negotiate before the next call",
    spec: Spec.errors,
    when: otherwise,
    decide: (input) => fail(input, refusal(input), blamesTerms(input))
  }
]
