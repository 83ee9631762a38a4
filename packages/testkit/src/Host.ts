import type * as Effect from "effect/Effect"
import type { Connection, HttpEndpoint, TransportError } from "mcp-negotiate"

/** Whatever answers at the far end of a transport. A `Server` is one, and so is a simulated peer. */
export interface Host {
  /** Serves one connection. Returning hangs up; failing says how the process died. */
  readonly accept: (connection: Connection) => Effect.Effect<void, TransportError>
  /** The same server as an HTTP endpoint. */
  readonly http: () => HttpEndpoint
}
