/**
 * Why a transport could not carry a message.
 *
 * - `unreachable`: nothing was sent. The command did not start, or the connection was refused.
 * - `closed`: the process exited or the stream ended.
 * - `network`: an exchange broke, perhaps after the request arrived.
 * - `opaque`: a browser hid the cause, as it does when CORS refuses a request.
 */
export type FaultKind = "unreachable" | "closed" | "network" | "opaque"

/** A transport's raw report of a failure. */
export interface Fault {
  /** What sort of failure it was, which tells whether a request may have run. */
  readonly kind: FaultKind
  /** A clause that stands alone and holds no credential, such as "the process exited with code 3". */
  readonly message: string
  /** The end of what a child process wrote to stderr. */
  readonly stderr?: string | undefined
  /** Set when a stream has HTTP beneath it, and its opening or one message was refused there with 401 or 403. */
  readonly http?:
    | {
        /** The status code. */
        readonly status: number
        /** The `WWW-Authenticate` header. */
        readonly challenge?: string | undefined
        /** What a refused message got back, which tells whether a handler may have written it. */
        readonly body?: string | undefined
      }
    | undefined
}
