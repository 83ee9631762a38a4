/** Watches a transport for the whole of a check, whichever client or wire is using it. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { Header } from "../protocol/Headers.ts"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import type { Limits } from "../protocol/Limits.ts"
import type { ExchangeTransport, StreamTransport, Transport } from "../services/Transport.ts"

export interface Watch {
  readonly transport: Transport
  /** The first line on a stream that was no message. */
  readonly noise: () => string | undefined
}

const sweepTimeoutMs = 2000

const forNoise = (transport: StreamTransport, limits: Limits): Watch => {
  let noise: string | undefined
  const see = (frame: JsonRpc.Frame): JsonRpc.Frame => {
    if (noise !== undefined || typeof frame !== "string") return frame
    const parsed = JsonRpc.parse(frame, limits)
    if (parsed._tag === "Invalid" && parsed.limit === undefined) noise = frame
    return frame
  }
  const open: StreamTransport["open"] = (given) =>
    Effect.map(transport.open(given), ({ send, incoming }) => ({ send, incoming: Stream.map(incoming, see) }))
  return { transport: { ...transport, open }, noise: () => noise }
}

/** Some servers open a session for a request that they refuse, the probe included, and no client ends those. */
const forSessions = Effect.fnUntraced(function* (transport: ExchangeTransport) {
  const ended = new Map<string, boolean>()
  const exchange: ExchangeTransport["exchange"] = (request) =>
    Effect.map(transport.exchange(request), (reply) => {
      const [sent, given] = [request.headers[Header.session], reply.headers[Header.session]]
      if (request.method === "DELETE" && sent !== undefined) ended.set(sent, true)
      else if (given && !ended.has(given)) ended.set(given, false)
      return reply
    })
  const end = (session: string) =>
    Effect.ignore(Effect.scoped(transport.exchange({ method: "DELETE", headers: { [Header.session]: session } })))
  yield* Effect.addFinalizer(() => {
    const left = [...ended.keys()].filter((session) => !ended.get(session))
    return Effect.timeoutOption(Effect.forEach(left, end, { concurrency: 4 }), sweepTimeoutMs)
  })
  return { transport: { ...transport, exchange }, noise: () => undefined }
})

/** Closing the scope ends every HTTP session that is still open. */
export const make = (transport: Transport, limits: Limits): Effect.Effect<Watch, never, Scope.Scope> =>
  transport.kind === "stream" ? Effect.succeed(forNoise(transport, limits)) : forSessions(transport)
