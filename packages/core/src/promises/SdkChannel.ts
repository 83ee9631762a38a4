/** The transport interface of the official SDKs, as one end of a `Connection`. */
import * as Effect from "effect/Effect"
import type { Connection } from "../services/Transport.ts"
import { TransportError } from "../services/Transport.ts"
import * as PushQueue from "../transports/PushQueue.ts"

/** What `connect` takes in the official TypeScript SDK, 1.x or 2.x. */
export interface Channel {
  /** Starts to deliver messages to `onmessage`. */
  start(): Promise<void>
  /** Sends one parsed message. */
  send(message: unknown): Promise<void>
  /** Disconnects. */
  close(): Promise<void>
  /** Set by the SDK, and called when the channel closes. */
  onclose?: () => void
  /** Set by the SDK, to hear of errors. */
  onerror?: (error: Error) => void
  /** Set by the SDK, and called with each parsed message. */
  onmessage?: (message: unknown) => void
}

export interface Ends {
  /** The SDK's end. */
  readonly channel: Channel
  /** Ours. */
  readonly connection: Connection
}

/** `close` of the channel waits for `stop`. */
export const make = (
  maxBytes: number,
  { start, stop }: { readonly start?: () => Promise<void>; readonly stop?: () => Promise<void> } = {}
): Ends => {
  let closed = false
  let stopped: Promise<void> | undefined
  const waiting: Array<() => void> = []
  const wake = (): void => waiting.splice(0).forEach((resume) => resume())
  const queue = PushQueue.make(maxBytes, { taken: wake, overflow: () => void channel.close() })
  const gone = new TransportError({ kind: "closed", message: "the connection was closed" })

  const channel: Channel = {
    start: async () => start?.(),
    send: async (message) => {
      if (closed) throw new Error("The transport has been closed.")
      if (!queue.push(JSON.stringify(message))) await new Promise<void>((resume) => waiting.push(resume))
    },
    close: async () => {
      if (closed) return stopped
      closed = true
      queue.end()
      wake()
      stopped = stop?.()
      channel.onclose?.()
      return stopped
    }
  }

  // The SDK handles a response at once and a notification a tick later, so each message gets a tick to itself.
  const deliver = async (text: string): Promise<void> => {
    try {
      channel.onmessage?.(JSON.parse(text))
    } catch (error) {
      channel.onerror?.(error as Error)
    }
  }

  return {
    channel,
    connection: {
      incoming: queue.frames,
      send: (text) => Effect.suspend(() => (closed ? Effect.fail(gone) : Effect.promise(() => deliver(text))))
    }
  }
}
