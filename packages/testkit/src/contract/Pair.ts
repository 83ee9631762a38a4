/** The two ends of a transport in the official SDK's shape, as the contract needs them. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { Sdk, type StreamTransport, TransportError } from "mcp-negotiate"
import type { Host } from "../Host.ts"

/** The client's and the server's end of one connection. */
export type Ends = readonly [client: Sdk.ChannelLike, server: Sdk.ChannelLike | PromiseLike<Sdk.ChannelLike>]

/** A message with its members in one order, since a transport that validates a message may rebuild it. */
export const valueOf = (text: string): unknown =>
  JSON.parse(text, (_, value: unknown) =>
    Predicate.isObject(value)
      ? Object.fromEntries(Object.entries(value).toSorted(([a], [b]) => (a < b ? -1 : 1)))
      : value
  )

/** The client's half. Each opening makes a pair, and has the host serve the other end until the scope closes. */
export const connect = (
  pair: () => Ends | PromiseLike<Ends>,
  host: Host
): Effect.Effect<StreamTransport, never, Scope.Scope> =>
  Effect.map(Effect.scope, (scope) => ({
    kind: "stream",
    name: "channel",
    restartable: true,
    open: Effect.fnUntraced(function* (limits) {
      const [client, server] = yield* Effect.tryPromise({
        try: async () => pair(),
        catch: (cause) => new TransportError({ kind: "unreachable", message: `no pair was made: ${String(cause)}` })
      })
      // Only a failure to start may reach the client this way. That the server has left is for the transport to tell.
      const refused = yield* Deferred.make<never, TransportError>()
      const accepted = Effect.tapError(Sdk.channel(() => server).open(limits), (error) => Deferred.fail(refused, error))
      yield* Effect.forkIn(Effect.scoped(Effect.flatMap(accepted, host.accept)), scope, { startImmediately: true })
      const refusal = Deferred.await(refused)
      const { send, incoming } = yield* Effect.raceFirst(refusal, Sdk.channel(client).open(limits))
      return {
        send: (text) => Effect.raceFirst(refusal, send(text)),
        incoming: Stream.interruptWhen(incoming, refusal)
      }
    })
  }))
