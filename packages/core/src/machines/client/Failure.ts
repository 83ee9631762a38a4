/** Why a client gives up, as plain JSON. Each message says what happened and what to do. */
import { quote } from "../../protocol/Envelope.ts"
import type { Fault } from "../../protocol/Fault.ts"
import { Code } from "../../protocol/JsonRpc.ts"
import type { Limits } from "../../protocol/Limits.ts"
import { type Answer, describe, hasCode, hasStatusClass, listedIn, listing, mutual, statusOf } from "./Answer.ts"
import { type Config, spoken } from "./ClientConfig.ts"

/** The fields of the error that has the same tag. */
export type Failure = { readonly message: string } & (
  | { readonly _tag: "VersionMismatch"; readonly ours: ReadonlyArray<string>; readonly theirs: ReadonlyArray<string> }
  | { readonly _tag: "Unauthorized"; readonly status: number; readonly challenge?: string | undefined }
  | { readonly _tag: "LimitExceeded"; readonly limit: Exclude<keyof Limits, "memoryBytes"> }
  | { readonly _tag: "RpcError"; readonly code: number; readonly data?: unknown }
  | { readonly _tag: "ConnectionFailed" | "ProtocolViolation" | "OutcomeUnknown" | "TimedOut" }
)

export const answered = (method: string, answer: Answer): string =>
  `The server answered ${method} with ${describe(answer)}.`

export const mismatch = (config: Config, theirs: ReadonlyArray<string>, what: string): Failure => {
  const ours = spoken(config)
  const advice =
    config.mode === "auto"
      ? "Upgrade the older side, or put a bridge between them."
      : "Use mode auto to let it speak other versions."
  const mode =
    config.mode === "auto" ? "" : config.mode === "pinned" ? " is pinned and" : ` is in ${config.mode} mode and`
  return {
    _tag: "VersionMismatch",
    ours,
    theirs,
    message: `${what} This client${mode} speaks ${listing(ours)}. ${advice}`
  }
}

export const nothingMutual = (config: Config, method: string, answer: Answer): Failure => {
  const theirs = listedIn(answer)
  const what =
    theirs.length > 0
      ? `No protocol version in common: the server speaks ${listing(theirs)}.`
      : `No protocol version in common: the server names none that can be used. ${answered(method, answer)}`
  return mismatch(config, theirs, what)
}

export const refusesItsOwn = (config: Config, answer: Answer): Failure => ({
  _tag: "VersionMismatch",
  ours: spoken(config),
  theirs: listedIn(answer),
  message:
    `The server lists ${listing(listedIn(answer))} as supported, but refused each one that this client speaks ` +
    `(${listing(spoken(config))}) again on retry. Check that all its replicas run the same release.`
})

/** A version refusal with nothing left to try, whether or not the server lists one of ours. */
export const exhausted = (config: Config, method: string, answer: Answer): Failure =>
  mutual(spoken(config), answer).length > 0 ? refusesItsOwn(config, answer) : nothingMutual(config, method, answer)

export const modernRefusal = (method: string, answer: Answer): Failure => ({
  _tag: "RpcError",
  code: answer.error?.code ?? Code.InternalError,
  data: answer.error?.data,
  message: `${answered(method, answer)} ${
    hasCode(answer, Code.HeaderMismatch)
      ? "It found the request's headers missing or at odds with its body. Check for a proxy that strips or rewrites MCP headers."
      : `It needs client capabilities that were not declared: ${quote(answer.error?.data)}.`
  }`
})

export const denied = (config: Config, method: string, { http }: Pick<Answer, "http">): Failure => ({
  _tag: "Unauthorized",
  status: http?.status ?? 401,
  challenge: http?.challenge,
  message:
    `The server answered ${method} with ${http && statusOf(http)}` +
    (http?.challenge === undefined ? ". " : ` and the challenge ${quote(http.challenge, 500)}. `) +
    ((http?.credentials ?? config.traits.credentials)
      ? "It did not accept the credentials that were sent."
      : "Send credentials, for example in an Authorization header.") +
    (http?.advice ? ` ${http.advice}` : "")
})

export const notMcp = (method: string, answer: Answer): Failure => ({
  _tag: "ProtocolViolation",
  message: `${answered(method, answer)} ${
    hasStatusClass(answer, 3)
      ? "Only 307 and 308 redirects within one origin are followed, and at most five in a row. Use the final URL of the MCP endpoint."
      : "That is not MCP. Check that the URL is the MCP endpoint, and not a web or sign-in page."
  }`
})

export const unreadable = (method: string, { unreadable }: Answer): Failure => {
  const message = `The answer to ${method} could not be read. ${unreadable?.message}`
  return unreadable?.limit === undefined
    ? { _tag: "ProtocolViolation", message }
    : { _tag: "LimitExceeded", limit: unreadable.limit, message }
}

/** A fault as a sentence, then what the process last said. */
export const explain = (lead: string, fault: Fault | undefined, advice = ""): string =>
  `${lead}: ${fault?.message.replace(/\.$/, "")}.${advice && ` ${advice}`}` +
  (fault?.stderr?.trim() ? `\nIts last words on stderr:\n${fault.stderr.trim()}` : "")

export const unreachable = (fault: Fault | undefined): Failure => ({
  _tag: "ConnectionFailed",
  message: explain(
    "The server is unreachable",
    fault,
    fault?.kind === "opaque" ? "Check that it is running and that its CORS settings allow this page's origin." : ""
  )
})

export const unavailable = (method: string, answer: Answer): Failure => {
  const wait = answer.http?.retryAfterMs
  return {
    _tag: "ConnectionFailed",
    message: `The server is not available: ${method} got ${describe(answer)}. Try again ${
      wait === undefined ? "later" : `in ${Math.ceil(wait / 1000)} s`
    }.`
  }
}

/** What to add to a call's error if the request after it was refused for its version. */
export const refusedNext = (config: Config, answer: Answer): string =>
  listedIn(answer).length === 0
    ? ""
    : ` The server then refused the protocol version: it speaks ${listing(listedIn(answer))}, and this client ${listing(spoken(config))}.`

export const closed: Failure = { _tag: "ConnectionFailed", message: "The client has been closed." }

export const cutShort = (method: string): Failure => ({
  _tag: "OutcomeUnknown",
  message: `The outcome of ${method} is unknown: the client was closed. The request was cancelled, but may have run.`
})

/** A later round's failure. The errors that mean that nothing ran would be untrue of the call as a whole. */
export const midway = (failure: Failure): Failure =>
  ["ConnectionFailed", "Unauthorized", "VersionMismatch"].includes(failure._tag)
    ? { _tag: "OutcomeUnknown", message: `${failure.message} Part of it may have run.` }
    : failure
