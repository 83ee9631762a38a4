import type { Failure } from "../machines/client/Failure.ts"
import type { Trace } from "../protocol/Decision.ts"
import * as Errors from "../protocol/Errors.ts"

/** A machine's failure as the error that has its tag. */
export const errorOf = (failure: Failure, trace: Trace): Errors.ClientError => {
  switch (failure._tag) {
    case "VersionMismatch":
      return new Errors.VersionMismatch({ ...failure, trace })
    case "Unauthorized":
      return new Errors.Unauthorized({ ...failure, trace })
    case "LimitExceeded":
      return new Errors.LimitExceeded({ ...failure, trace })
    case "RpcError":
      return new Errors.RpcError({ ...failure, trace })
    case "ConnectionFailed":
      return new Errors.ConnectionFailed({ ...failure, trace })
    case "ProtocolViolation":
      return new Errors.ProtocolViolation({ ...failure, trace })
    case "OutcomeUnknown":
      return new Errors.OutcomeUnknown({ ...failure, trace })
    case "TimedOut":
      return new Errors.TimedOut({ ...failure, trace })
  }
}
