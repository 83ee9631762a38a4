/** Either side of a WebSocket, with one message in each frame. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import * as Result from "effect/Result"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import type { Fault } from "../protocol/Fault.ts"
import type { Headers } from "../protocol/Headers.ts"
import type { Limits } from "../protocol/Limits.ts"
import { type Connection, type StreamTransport, Transport, TransportError } from "../services/Transport.ts"
import { AddedHeaders } from "./AddedHeaders.ts"
import { decode, decodeStrictly } from "./FrameBuffer.ts"
import * as PushQueue from "./PushQueue.ts"
import { SocketMeter } from "./SocketMeter.ts"

/** What is needed of a WebSocket. One that can `pause`, as the `ws` package's can, slows a peer that sends too fast. */
export interface Socket {
  /** 0 while connecting, 1 while open, and more once closing. */
  readonly readyState: number
  /** The bytes that were sent and have not yet left. */
  readonly bufferedAmount?: number
  /** The transport sets it to "arraybuffer". */
  binaryType: string
  /** Sends one text frame. */
  send(text: string): void
  /** Starts the closing handshake. */
  close(code?: number): void
  /** Listens for the socket's events. */
  addEventListener(type: "open" | "message" | "error" | "close", listener: (event: object) => void): void
  /** Stops reading from the peer. */
  pause?(): void
  /** Reads again after `pause`. */
  resume?(): void
  /** Reports the length of each piece that arrives, so that a server can count a message before it is whole. */
  onPiece?(listener: (bytes: number) => void): void
}

/** How a client's socket is made. */
export interface Options {
  /** Makes a socket that is still connecting. Default: the global `WebSocket`, which cannot send headers. */
  readonly create?:
    | ((url: URL, headers: Headers, limits: Limits) => Effect.Effect<Socket, TransportError, Scope.Scope>)
    | undefined
}

const [connecting, open] = [0, 1]
const tryAgainLater = 1013
/** Normal, going away, and no code given. */
const orderly = new Set([1000, 1001, 1005])

// A WebSocket has no event for a buffer that has drained, and the network does not follow a virtual clock.
const moment = Effect.callback<void>((resume) => void setTimeout(() => resume(Effect.void), 5))

/** A server waits while this much is unsent, and so goes on counting its message as held. */
const bufferedBytes = 64 * 1024

const attach = Effect.fnUntraced(function* (socket: Socket, limits: Pick<Limits, "messageBytes">, server?: string) {
  const isServer = server === undefined
  const settled = Latch.makeUnsafe(socket.readyState !== connecting)
  const turn = Semaphore.makeUnsafe(1)
  let opened = socket.readyState === open
  let failure: TransportError | undefined

  const end = (error?: TransportError, code = 1000): void => {
    if (failure !== undefined) return
    failure = error ?? new TransportError({ kind: "closed", message: "the WebSocket was closed" })
    // A paused socket would not read the peer's half of the closing handshake. `ws` throws if it never opened.
    if (opened) socket.resume?.()
    if (socket.readyState <= open) socket.close(code)
    queue.end(error)
    settled.openUnsafe()
  }
  const meter = new SocketMeter(socket, ({ error: { message } }) =>
    end(new TransportError({ kind: "closed", message }), tryAgainLater)
  )
  const queue = PushQueue.make(limits.messageBytes, { overflow: end, taken: () => meter.taken() })
  const broke = (what: string, code: unknown, http?: Fault["http"]): void => {
    const detail = typeof code === "string" || typeof code === "number" ? ` (${code})` : ""
    end(
      opened
        ? new TransportError({ kind: "closed", message: `the WebSocket ${what}${detail}` })
        : new TransportError({
            kind: "unreachable",
            message: `could not open a WebSocket to ${server ?? "the client"}${detail}`,
            ...(http && { http })
          })
    )
  }

  socket.binaryType = "arraybuffer"
  socket.addEventListener("open", () => {
    opened = true
    settled.openUnsafe()
  })
  socket.addEventListener("message", (event) => {
    const { data } = event as { readonly data: string | ArrayBuffer }
    meter.completed()
    if (!queue.push(typeof data === "string" ? data : (isServer ? decodeStrictly : decode)(new Uint8Array(data))))
      meter.pause()
  })
  socket.addEventListener("error", (event) => {
    const { error } = event as { readonly error?: { readonly code?: unknown } & Pick<Fault, "http"> }
    broke("broke", error?.code, error?.http)
  })
  socket.addEventListener("close", (event) => {
    const { code } = event as { readonly code: number }
    if (opened && orderly.has(code)) end()
    else broke(code === 1009 ? "was closed because a message was too large for the peer" : "was closed", code)
  })
  if (socket.readyState > open) broke("was closed", undefined)
  yield* Effect.addFinalizer(() => Effect.sync(end))

  const isBackedUp = (): boolean =>
    failure === undefined && (socket.bufferedAmount ?? 0) >= (isServer ? bufferedBytes : PushQueue.window)
  const drained: Effect.Effect<void> = Effect.suspend(() =>
    isBackedUp() ? Effect.andThen(moment, drained) : Effect.void
  )
  const write = (text: string): Effect.Effect<void, TransportError> =>
    Effect.suspend(() => {
      if (failure !== undefined) return Effect.fail(failure)
      if (socket.readyState !== open || isBackedUp()) return Effect.andThen(moment, write(text))
      socket.send(text)
      return isServer ? drained : Effect.void
    })

  yield* settled.await
  if (!opened && failure !== undefined) return yield* failure
  return { send: (text: string) => turn.withPermit(write(text)), incoming: meter.around(queue.frames) }
})

/** A connection on a socket that a server has accepted, for `server.accept`. Closing the scope closes the socket. */
export const connection = (
  socket: Socket,
  limits: Pick<Limits, "messageBytes">
): Effect.Effect<Connection, TransportError, Scope.Scope> => attach(socket, limits)

const unreachable = (message: string): TransportError => new TransportError({ kind: "unreachable", message })

const createGlobal = (url: URL, headers: Headers): Effect.Effect<Socket, TransportError> => {
  if (Object.keys(headers).length > 0) return Effect.fail(unreachable("the global WebSocket cannot send headers"))
  if (!("WebSocket" in globalThis)) {
    return Effect.fail(unreachable("this runtime has no WebSocket; on Node, use NodeWebSocketTransport"))
  }
  return Effect.try({
    try: () => new WebSocket(url, "mcp"),
    catch: () => unreachable(`this runtime refused to open a WebSocket to ${url.origin}`)
  })
}

/** A client's transport to a `ws://` or `wss://` URL. It offers the subprotocol "mcp". */
export const make = (target: string | URL, { create = createGlobal }: Options = {}): StreamTransport => {
  const url = Result.getOrUndefined(Result.try(() => new URL(target)))
  const valid = url?.protocol === "ws:" || url?.protocol === "wss:"
  return {
    kind: "stream",
    name: "websocket",
    key: valid ? url.origin + url.pathname : undefined,
    restartable: true,
    open: Effect.fnUntraced(function* (limits) {
      if (!valid) return yield* unreachable("the server's address is not a valid URL that starts with ws:// or wss://")
      const headers = yield* Effect.flatten(Effect.service(AddedHeaders))
      return yield* attach(yield* create(url, headers, limits), limits, url.origin)
    })
  }
}

/** Provides `make` as the `Transport`. */
export const layer = (url: string | URL, options?: Options): Layer.Layer<Transport> =>
  Layer.sync(Transport, () => make(url, options))
