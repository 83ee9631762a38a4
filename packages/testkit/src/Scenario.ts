import type { Fault } from "./Link.ts"
import type { ClientPeer } from "./peers/ClientPeer.ts"
import type { ServerPeer } from "./peers/ServerQuirk.ts"

/** A client, a server and what lies between them, as plain JSON. */
export interface Scenario {
  /** A shared stream, as on stdio, or HTTP exchanges. */
  readonly link: "stream" | "http"
  /** The client to simulate, or the settings for a real one. */
  readonly client: ClientPeer
  /** The server to simulate, or the versions for a real one. */
  readonly server: ServerPeer
  /** What the link does to messages. */
  readonly faults?: ReadonlyArray<Fault> | undefined
  /** How many calls the client makes at once in each round, with a second between rounds. Default `[1]`. */
  readonly rounds?: ReadonlyArray<number> | undefined
  /** Whether a stream can be opened again. Default true. */
  readonly restartable?: boolean | undefined
  /** Whether HTTP requests carry credentials. Default false. */
  readonly credentials?: boolean | undefined
  /** A version that the client's `VerdictStore` holds from an earlier day. */
  readonly stored?: string | undefined
}
