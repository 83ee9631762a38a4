/** The wire that a client is on: its exchanges, or the latest of its streams. Only that one is heard from. */
import * as Effect from "effect/Effect"
import type { Answer } from "../../machines/Answer.ts"
import type * as Detection from "../../machines/Detection.ts"
import type { Fault } from "../../protocol/Fault.ts"
import type { Transport } from "../Transport.ts"
import * as ExchangeWire from "./ExchangeWire.ts"
import * as StreamWire from "./StreamWire.ts"
import type { Terms, Wire } from "./Wire.ts"

export interface Wires {
  /** Absent on a stream transport. */
  readonly exchanges: ExchangeWire.ExchangeWire | undefined
  /** The wire to send on. The first use after `rewind` opens the stream if it is not open. */
  readonly current: () => Wire
  /** Goes back to the primary transport, for a new negotiation. */
  readonly rewind: () => void
  /** Opens a fresh stream, once the last one has answered its calls and is gone. */
  readonly connect: (via: "primary" | "fallback") => void
  /** Sets who hears of a stream's events. */
  readonly watch: (listener: ((event: Detection.Event) => void) | undefined) => void
  /** Tells that listener of a call's answer, if it came on the wire that is in use. */
  readonly overhear: (wire: Wire, answer: Answer) => void
  /** Gives up the connection, and the session if one was opened. */
  readonly disconnect: (terms: Terms | undefined) => Effect.Effect<void>
}

export interface Options extends Pick<StreamWire.Options, "limits" | "inbox" | "fork" | "answering"> {
  readonly transport: Transport
  readonly onClosed: (fault: Fault) => void
}

export const make = (options: Options): Wires => {
  const { transport, limits, inbox, fork } = options
  const exchanges = transport.kind === "exchange" ? ExchangeWire.make(transport, limits, inbox, fork) : undefined
  let stream: StreamWire.StreamWire | undefined
  let active: Wire | undefined = exchanges
  let watcher: ((event: Detection.Event) => void) | undefined

  const hooks: Pick<StreamWire.Options, "onConnected" | "onClosed" | "onStray"> = {
    onConnected: (wire) => wire === active && watcher?.({ _tag: "Connected" }),
    onClosed: (wire, fault) => {
      if (wire !== active) return
      options.onClosed(fault)
      watcher?.({ _tag: "Closed", fault })
    },
    onStray: (answer) => {
      watcher?.({ _tag: "Answer", ref: null, answer })
      return watcher !== undefined
    }
  }

  const connect: Wires["connect"] = (via) => {
    const streams = transport.kind === "stream" ? transport : via === "fallback" ? transport.fallback : undefined
    if (streams === undefined) return
    active = stream = StreamWire.open(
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
      return active as Wire
    },
    rewind: () => {
      active = exchanges ?? (stream?.isOpen() ? stream : undefined)
      if (exchanges !== undefined && stream !== undefined) fork(stream.close)
    },
    connect,
    watch: (listener) => (watcher = listener),
    overhear: (wire, answer) => wire === active && watcher?.({ _tag: "Overheard", answer }),
    disconnect: (terms) => (active === exchanges ? exchanges?.end(terms) : stream?.close) ?? Effect.void
  }
}
