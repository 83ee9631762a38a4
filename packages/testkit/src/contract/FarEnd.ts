/** The scripted peer of the transport contract. Its orders are in the messages, so it can run in another process. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Stream from "effect/Stream"
import { defaultLimits, type HttpEndpoint, type JsonRpc, type Limits, type Responder } from "mcp-negotiate"
import type { Host } from "../Host.ts"

/** How an exchange goes wrong once its request has arrived: in one of the `failures`, or with a status. */
export type Failure = keyof typeof failures | number

export interface Order {
  readonly text?: string
  /** The length of padding to answer with. */
  readonly pad?: number
  /** Leave after answering. */
  readonly last?: boolean
  /** On a stream: do not answer. */
  readonly silent?: boolean
  readonly status?: number
  /** Send the start of a body and hold it open. */
  readonly hold?: boolean
  readonly failure?: Failure
  /** Count this order's arrivals under a name. */
  readonly mark?: string
  /** Answer with the count under a name, and forget it. */
  readonly tally?: string
  /** On a stream: a message that was no order, to be sent back as it came. */
  readonly mirror?: string
}

export interface FarEnd {
  readonly host: Host
  /** Returns once it serves nobody. */
  readonly released: Effect.Effect<void>
  /** How often each mark has arrived. It stays empty if the transport leads to another process. */
  readonly arrivals: ReadonlyMap<string, number>
}

export const limits: Limits = { ...defaultLimits, messageBytes: 2 * 1024 * 1024 }
export const json = { "content-type": "application/json", accept: "application/json, text/event-stream" }
const eventStream = { "content-type": "text/event-stream" }

const method = "notifications/contract"

/** The method of a message that is to be sent back. So is one with no params, which can hold no order. */
export const mirrored = "contract/mirror"

// Orders are valid notifications or requests, since a transport may refuse what is not JSON-RPC.
export const encode = (params: Order & { readonly seen?: number }, id?: number): string =>
  JSON.stringify({ jsonrpc: "2.0", id, method, params })

export const decode = (frame: JsonRpc.Frame): Order => {
  if (typeof frame !== "string" || frame.length > limits.messageBytes) return { text: "oversized" }
  if (frame === "") return {}
  const { method: named, params } = JSON.parse(frame) as { readonly method?: unknown; readonly params?: Order }
  return params === undefined || named === mirrored ? { mirror: frame } : params
}

// An endpoint cannot cut its connection, and a listener answers 500 for one that says nothing. So on a real socket it
// is by what it sends that the far end makes an HTTP client fail.
const failures = {
  "no reply": () => Effect.void,
  "an oversized head": (responder: Responder) =>
    Effect.sync(() => responder.reply(200, { ...json, "x-padding": "x".repeat(128 * 1024) }, "")),
  "a body that stops short": (responder: Responder) =>
    responder.stream(200, { ...json, "content-length": "1000", connection: "close" })('{"jsonrpc":'),
  "a stream that ends within an event": (responder: Responder) =>
    responder.stream(200, eventStream)('data: {"jsonrpc":')
}

export const make = (): FarEnd => {
  const released = Latch.makeUnsafe(true)
  const occupied = <A, E>(effect: Effect.Effect<A, E>): Effect.Effect<A, E> =>
    Effect.ensuring(Effect.andThen(released.close, effect), released.open)

  const arrivals = new Map<string, number>()
  const receive = (frame: JsonRpc.Frame): Order => {
    const order = decode(frame)
    const { mark, tally } = order
    if (mark !== undefined) arrivals.set(mark, (arrivals.get(mark) ?? 0) + 1)
    if (tally === undefined) return order
    const text = `${arrivals.get(tally) ?? 0}`
    arrivals.delete(tally)
    return { text }
  }

  const handle: HttpEndpoint["handle"] = ({ method, headers, body }, responder) =>
    Effect.suspend(() => {
      const { text = "", status = 200, hold, failure } = receive(body)
      if (typeof failure === "string") return failures[failure](responder)
      if (failure !== undefined) return Effect.sync(() => responder.reply(failure, { "retry-after": "1" }, ""))
      if (hold) return occupied(Effect.andThen(responder.stream(200, eventStream)(`data: ${text}\n\n`), Effect.never))
      const mirrored = { ...json, "mcp-session-id": `${method} ${headers["mcp-name"]}`, "retry-after": "7" }
      return Effect.sync(() => responder.reply(status, mirrored, text))
    })

  const accept: Host["accept"] = ({ incoming, send }) => {
    let seen = 0
    const orders = Stream.takeUntil(Stream.map(incoming, receive), (order) => order.last === true)
    return Stream.runForEach(orders, ({ text = "", pad = 0, silent, mirror }) =>
      silent ? Effect.void : send(mirror ?? encode({ text: text + "x".repeat(pad), seen: ++seen }))
    ).pipe(Effect.ignore, occupied)
  }

  return { host: { http: () => ({ limits, handle }), accept }, released: released.await, arrivals }
}
