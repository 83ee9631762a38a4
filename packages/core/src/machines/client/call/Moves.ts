/** The ways in which the rules for a call end it. */
import * as Failure from "../Failure.ts"
import type { Input, Move } from "./Model.ts"

export const fail = ({ state }: Input, failure: Failure.Failure, doubt = false): Move => ({
  state,
  command: { _tag: "Fail", failure, doubt }
})

/** Whether the call went out under a guess that a negotiation could correct. */
export const isGuess = ({ config, call }: Input): boolean => call.assumed && config.mode !== "pinned"

export const guessHint = ({ config, call }: Input): string =>
  `${config.mode === "pinned" ? `This client is pinned to ${call.version}` : `This client assumed ${call.version}`} and sent no probe, ` +
  `and a legacy server may fail this way.${config.mode === "pinned" ? " Use mode auto to fall back to initialize." : ""}`

/** The server's own error, unchanged, if it gave one to a request. */
export const serverError = ({ call, answer: { error } }: Input): Failure.Failure | undefined =>
  error === undefined || call.notification
    ? undefined
    : { _tag: "RpcError", code: error.code, data: error.data, message: error.message }
