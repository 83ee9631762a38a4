/** Stops a client that sends without end. No time passes in such a loop, so no deadline would. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { Host } from "./Host.ts"

/** The same host, deaf to whatever follows its first `limit` messages and connections. */
export const guard = (host: Host, limit: number, onPassed: () => void): Host => {
  let count = 0
  const hears = (): boolean => {
    if (++count > limit) onPassed()
    return count <= limit
  }
  const heard = <E>(serve: () => Effect.Effect<void, E>) => Effect.suspend(() => (hears() ? serve() : Effect.never))
  return {
    accept: (connection) =>
      heard(() => host.accept({ ...connection, incoming: Stream.filter(connection.incoming, hears) })),
    http: () => {
      const { limits, handle } = host.http()
      return { limits, handle: (request, responder) => heard(() => handle(request, responder)) }
    }
  }
}
