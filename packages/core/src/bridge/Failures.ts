/** What a client is told when the fault is not its server's answer. */
import { type ClientError, RpcError } from "../protocol/Errors.ts"
import { Code } from "../protocol/JsonRpc.ts"
import type { Failure } from "../server/Backend.ts"

const own = (error: RpcError, how: Pick<Failure, "outcome" | "status">): RpcError => Object.assign(error, how)

export const failure = (message: string): RpcError =>
  own(new RpcError({ code: Code.InternalError, message }), { outcome: "failed" })

/** The bridge's own refusal, with its status. */
export const refusal = ({ code, message, status }: Failure): RpcError =>
  own(new RpcError({ code, message }), { status })

/** An error that came back from the hop to the server, in the client's words. It may be a `failure` on the way. */
export const translated = (error: RpcError & Pick<Failure, "outcome">, { code, message, data }: Failure): RpcError =>
  own(new RpcError({ code, message, data }), { outcome: error.outcome ?? "error" })

/** The lines after a message's first are the server's stderr, which may tell of its secrets or of other clients. */
export const firstLine = (message: string): string => message.replace(/\n.*/s, "")

/** A failure of the hop to the server. */
export const behind = (error: ClientError, showsStderr: boolean): RpcError => {
  const message = `Behind the bridge: ${showsStderr ? error.message : firstLine(error.message)}`
  if (error._tag !== "Unauthorized") return failure(message)
  // A 401 would have the client replace its own credentials, which are not at fault.
  return own(failure(`${message} The credentials at fault are the bridge's.`), { status: 502 })
}
