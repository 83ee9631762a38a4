/** What a client is told when the fault is not its server's answer. */
import { type ClientError, RpcError } from "../protocol/Errors.ts"
import { Code } from "../protocol/JsonRpc.ts"
import type { Failure } from "../server/Backend.ts"

export const failure = (message: string): RpcError => new RpcError({ code: Code.InternalError, message })

/** The bridge's own refusal, with its status. */
export const refusal = ({ code, message, status }: Failure): RpcError =>
  Object.assign(new RpcError({ code, message }), { status })

/** The server has refused the bridge's credentials. A 401 would have the client replace its own, which are not at fault. */
class Denied extends RpcError {
  readonly status = 502
}

/** The lines after a message's first are the server's stderr, which may tell of its secrets or of other clients. */
export const firstLine = (message: string): string => message.replace(/\n.*/s, "")

/** A failure of the hop to the server. */
export const behind = (error: ClientError, showsStderr: boolean): RpcError => {
  const message = `Behind the bridge: ${showsStderr ? error.message : firstLine(error.message)}`
  if (error._tag !== "Unauthorized") return failure(message)
  return new Denied({ code: Code.InternalError, message: `${message} The credentials at fault are the bridge's.` })
}
