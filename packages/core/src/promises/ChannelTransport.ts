/** Transports in the official SDK's shape as one of ours: each connection takes a new one. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type { StreamTransport, TransportError } from "../services/Transport.ts"
import { describe, open, unreachable } from "./ChannelConnection.ts"
import type { ChannelLike } from "./ChannelLike.ts"
import { attempt, type Awaitable } from "./Crossing.ts"

/** What became of each transport. One that served two connections could give a call the response to another's. */
const used = new WeakMap<ChannelLike, string>()

const isShaped = (value: unknown): boolean =>
  ["start", "send", "close"].every((name) => Predicate.hasProperty(value, name) && Predicate.isFunction(value[name]))

const made = (create: () => Awaitable<ChannelLike>): Effect.Effect<ChannelLike, TransportError> =>
  attempt(async (signal) => {
    const transport = await create()
    // Nobody is left to close one that comes after the wait for it was given up.
    if (signal.aborted && !used.has(transport)) {
      used.set(transport, "it came too late, and was closed")
      await transport.close()
    }
    return transport
  }).pipe(Effect.mapError((cause) => unreachable(`the transport could not be made: ${describe(cause)}`)))

/**
 * Turns a transport in the official SDK's shape into one of ours, for a client or for `server.serve`. Give a function
 * that makes a new one each time, and a client can reconnect. Give the transport itself if there can be only one.
 */
export const channel = (source: ChannelLike | (() => Awaitable<ChannelLike>)): StreamTransport => ({
  kind: "stream",
  name: "channel",
  restartable: typeof source === "function",
  open: ({ messageBytes }) =>
    Effect.flatMap(typeof source === "function" ? made(source) : Effect.succeed(source), (transport) => {
      if (!isShaped(transport)) return unreachable("Sdk.channel needs a transport with start, send and close")
      const fate = used.get(transport)
      if (fate !== undefined) {
        return unreachable(`Sdk.channel needs a new transport for each connection, but got one again (${fate})`)
      }
      used.set(transport, "it is still in use")
      return open(transport, messageBytes, ({ message }) => used.set(transport, message))
    })
})
