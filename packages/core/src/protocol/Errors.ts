/** The errors that reach users. Each message stands alone: what happened, and what to do about it. */
import * as Data from "effect/Data"
import type { Trace } from "./Decision.ts"
import type { Limits } from "./Limits.ts"

interface Explained {
  /** What happened, and what to do about it. */
  readonly message: string
  /** The decisions that led to it. */
  readonly trace: Trace
}

/** The two sides share no revision. `theirs` is empty when the server named none. */
export class VersionMismatch extends Data.TaggedError("VersionMismatch")<
  Explained & { readonly ours: ReadonlyArray<string>; readonly theirs: ReadonlyArray<string> }
> {}

/** The server answered 401 or 403. `challenge` is its `WWW-Authenticate` header, where an OAuth flow starts. */
export class Unauthorized extends Data.TaggedError("Unauthorized")<
  Explained & { readonly status: number; readonly challenge?: string | undefined }
> {}

/** The server could not be started or reached, or it turned the request away. Nothing was executed. */
export class ConnectionFailed extends Data.TaggedError("ConnectionFailed")<Explained> {}

/** What came back is not MCP, or breaks the revision that was agreed. */
export class ProtocolViolation extends Data.TaggedError("ProtocolViolation")<Explained> {}

/** The request was sent and its answer was lost. It may have run, so it was not sent again. */
export class OutcomeUnknown extends Data.TaggedError("OutcomeUnknown")<Explained> {}

/** Negotiation passed its deadline, or a request its timeout. Such a request was cancelled, but may have run. */
export class TimedOut extends Data.TaggedError("TimedOut")<Explained> {}

/** A message or a call passed one of the limits. */
export class LimitExceeded extends Data.TaggedError("LimitExceeded")<
  Explained & { readonly limit: Exclude<keyof Limits, "memoryBytes"> }
> {}

/** A JSON-RPC error: the one that a peer answered with, or the one that a handler fails with to send it. */
export class RpcError extends Data.TaggedError("RpcError")<{
  readonly code: number
  readonly message: string
  readonly data?: unknown
  readonly trace?: Trace
}> {}

/** Every way in which a client's call can fail. */
export type ClientError =
  | VersionMismatch
  | Unauthorized
  | ConnectionFailed
  | ProtocolViolation
  | OutcomeUnknown
  | TimedOut
  | LimitExceeded
  | RpcError
