/** The channel that a client is on: its exchanges, or the latest of its streams. Only that one is heard from. */
import * as Effect from "effect/Effect"
import type { Answer } from "../machines/client/Answer.ts"
import type * as Detection from "../machines/client/Detection.ts"
import type { Fault } from "../protocol/Fault.ts"
import type { Transport } from "../services/Transport.ts"
import * as ExchangeChannel from "./ExchangeChannel.ts"
import * as StreamChannel from "./StreamChannel.ts"
import type { Terms, Channel } from "./Channel.ts"

export interface Channels {
  /** Absent on a stream transport. */
  readonly exchanges: ExchangeChannel.ExchangeChannel | undefined
  /** The channel to send on. The first use after `rewind` opens the stream if it is not open. */
  readonly current: () => Channel
  /** Goes back to the primary transport, for a new negotiation. */
  readonly rewind: () => void
  /** Opens a fresh stream, once the last one has answered its calls and is gone. */
  readonly connect: (via: "primary" | "fallback") => void
  /** Sets who hears of a stream's events. */
  readonly watch: (listener: ((event: Detection.Event) => void) | undefined) => void
  /** Tells that listener of a call's answer, if it came on the channel that is in use. */
  readonly overhear: (channel: Channel, answer: Answer) => void
  /** Gives up the connection, and the session if one was opened. */
  readonly disconnect: (terms: Terms | undefined) => Effect.Effect<void>
}

export interface Options extends Pick<StreamChannel.Options, "limits" | "inbox" | "fork" | "answering"> {
  readonly transport: Transport
  readonly onClosed: (fault: Fault) => void
}

export const make = (options: Options): Channels => {
  const { transport, limits, inbox, fork } = options
  const exchanges = transport.kind === "exchange" ? ExchangeChannel.make(transport, limits, inbox, fork) : undefined
  let stream: StreamChannel.StreamChannel | undefined
  let active: Channel | undefined = exchanges
  let watcher: ((event: Detection.Event) => void) | undefined

  const hooks: Pick<StreamChannel.Options, "onConnected" | "onClosed" | "onStray"> = {
    onConnected: (channel) => channel === active && watcher?.({ _tag: "Connected" }),
    onClosed: (channel, fault) => {
      if (channel !== active) return
      options.onClosed(fault)
      watcher?.({ _tag: "Closed", fault })
    },
    onStray: (answer) => {
      watcher?.({ _tag: "Answer", ref: null, answer })
      return watcher !== undefined
    }
  }

  const connect: Channels["connect"] = (via) => {
    const streams = transport.kind === "stream" ? transport : via === "fallback" ? transport.fallback : undefined
    if (streams === undefined) return
    active = stream = StreamChannel.open(
      { ...options, ...hooks, transport: streams },
      stream?.close ?? Effect.void,
      stream?.idle
    )
  }

  return {
    exchanges,
    // Opening waits until now so that the machine is already listening for the stream's end.
    current: () => {
      if (active === undefined) connect("primary")
      return active as Channel
    },
    rewind: () => {
      active = exchanges ?? (stream?.isOpen() ? stream : undefined)
      if (exchanges !== undefined && stream !== undefined) fork(stream.close)
    },
    connect,
    watch: (listener) => (watcher = listener),
    overhear: (channel, answer) => channel === active && watcher?.({ _tag: "Overheard", answer }),
    disconnect: (terms) => (active === exchanges ? exchanges?.end(terms) : stream?.close) ?? Effect.void
  }
}
