/** The least that we ask of a transport in the official SDK's shape. */
import type { Awaitable } from "./Crossing.ts"

/** A method's parameters are compared both ways, which lets in the types that each release gives to its messages. */
interface Listener {
  /** Takes one parsed message. */
  hear(message: unknown, extra?: unknown): void
}

/** A transport of the official SDK, 1.x or 2.x, or one of your own in that shape. Every `Channel` is one. */
export interface ChannelLike {
  /** Connects, and starts to deliver messages to `onmessage`. It is called once. */
  start(): Awaitable<unknown>
  /** Sends one parsed message. A rejection ends the connection, and the message is taken to have perhaps arrived. */
  send(message: unknown, options?: unknown): Awaitable<unknown>
  /** Disconnects. It is called once, even if `start` failed or the peer left first. */
  close(): Awaitable<unknown>
  /** For the transport to call with each parsed message. */
  onmessage?: Listener["hear"] | undefined
  /** For the transport to call when the connection has ended. */
  onclose?: (() => void) | undefined
  /** For the transport to call with an error that is worth logging. The connection stays open. */
  onerror?: ((error: Error) => void) | undefined
  /** Tells a client's transport the version that the server has accepted. */
  setProtocolVersion?: ((version: string) => void) | undefined
  /** The session's id, if it has one. It is struck from the transport's errors before they are shown. */
  readonly sessionId?: string | undefined
  /** Whether each request has a stream of its own, so that a modern one is cancelled by the `requestSignal` of its `send`. */
  readonly hasPerRequestStream?: boolean | undefined
}
