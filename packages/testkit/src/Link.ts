/** Transports that reach a host in memory, through a schedule of faults. They run on any clock. */
import * as Cause from "effect/Cause"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Latch from "effect/Latch"
import * as Option from "effect/Option"
import * as Queue from "effect/Queue"
import * as Stream from "effect/Stream"
import {
  type Connection,
  type Limits,
  type ExchangeTransport,
  type HttpReply,
  type HttpEndpoint,
  HttpTransport,
  Lines,
  type Responder,
  type StreamTransport,
  TransportError
} from "mcp-negotiate"
import * as Address from "./Address.ts"
import type { Host } from "./Host.ts"

type Side = "client" | "server"

/**
 * What befalls the `nth` message, counted from 0, on its way `to` one side. On HTTP a message is a request or a reply.
 * `Reorder` holds it until the next has passed, or for 100 ms. `Split` cuts it into pieces of `size`. `Close` loses it
 * with the connection, and `as` is how that looks to an HTTP client. On a stream, `unreachable` refuses the `nth` opening.
 */
export type Fault = { readonly to: Side; readonly nth: number } & (
  | { readonly _tag: "Delay"; readonly ms: number }
  | { readonly _tag: "Drop" | "Duplicate" | "Reorder" }
  | { readonly _tag: "Split"; readonly size: number }
  | { readonly _tag: "Close"; readonly as?: "network" | "unreachable" | "opaque" | undefined }
)

/** How a link behaves. */
export interface Options {
  /** What befalls which message. Default: nothing. */
  readonly faults?: ReadonlyArray<Fault> | undefined
  /** Told of each fault as it strikes, with the text of its message. */
  readonly onFault?: ((fault: Fault, text: string) => void) | undefined
  /** On a stream: whether it can be opened again, as a child process can. Default true. */
  readonly restartable?: boolean | undefined
  /** On HTTP: whether requests carry a bearer token. Default false. */
  readonly credentials?: boolean | undefined
}

const capacity = 1024
const holdMs = 100
const encoder = new TextEncoder()

/** Counts the messages to one side, and gives each its fault, if it has one. */
const schedule = ({ faults = [], onFault }: Options, to: Side): ((text: string) => Fault | undefined) => {
  let count = 0
  return (text) => {
    const nth = count++
    const fault = faults.find((candidate) => candidate.to === to && candidate.nth === nth)
    if (fault !== undefined) onFault?.(fault, text)
    return fault
  }
}

const pieces = <A extends string | Uint8Array>(whole: A, size: number): Array<A> =>
  Array.from({ length: Math.ceil(whole.length / size) }, (_, at) => whole.slice(at * size, (at + 1) * size) as A)

const broken = (kind: TransportError["kind"] = "network"): TransportError =>
  new TransportError({ kind, message: kind === "unreachable" ? "the connection was refused" : "the connection broke" })

type Pipe<A> = Queue.Queue<A, TransportError | Cause.Done>

/** Carries one direction of a stream, and then the way that it ended. */
const carry = (
  from: Pipe<string>,
  to: Pipe<Uint8Array>,
  faultOf: (text: string) => Fault | undefined,
  close: Effect.Effect<void>
): Effect.Effect<unknown> => {
  const pass = (text: string): Effect.Effect<unknown> => {
    const fault = faultOf(text)
    const bytes = encoder.encode(`${text}\n`)
    const deliver = Queue.offer(to, bytes)
    switch (fault?._tag) {
      case undefined:
        return deliver
      case "Delay":
        return Effect.delay(deliver, fault.ms)
      case "Drop":
        return Effect.void
      case "Duplicate":
        return Effect.andThen(deliver, deliver)
      case "Reorder":
        return Queue.take(from).pipe(
          Effect.timeout(holdMs),
          Effect.flatMap(pass),
          Effect.ignore,
          Effect.andThen(deliver)
        )
      case "Split":
        return Queue.offerAll(to, pieces(bytes, fault.size))
      case "Close":
        return close
    }
  }
  return Effect.catchCause(Effect.forever(Effect.flatMap(Queue.take(from), pass)), (cause) =>
    Queue.failCause(to, cause)
  )
}

type Schedule = ReturnType<typeof schedule>

/** One direction of a stream. Only one with faults needs a fiber to carry it, and bytes to cut. */
const direction = Effect.fnUntraced(function* (
  faultOf: Schedule | undefined,
  limits: Limits,
  close: Effect.Effect<void>
) {
  const outbox = yield* Queue.bounded<string, TransportError | Cause.Done>(capacity)
  if (faultOf === undefined) return { outbox, incoming: Stream.fromQueue(outbox), end: () => Queue.endUnsafe(outbox) }
  const inbox = yield* Queue.bounded<Uint8Array, TransportError | Cause.Done>(capacity)
  yield* Effect.forkScoped(carry(outbox, inbox, faultOf, close))
  const { incoming } = Lines.make({ read: Stream.fromQueue(inbox), write: () => Effect.void }, limits)
  return { outbox, incoming, end: () => [Queue.endUnsafe(outbox), Queue.endUnsafe(inbox)] }
})

const connect = Effect.fnUntraced(function* (host: Host, faultsTo: Record<Side, Schedule | undefined>, limits: Limits) {
  const ends: Array<() => unknown> = []
  const close = Effect.sync(() => ends.forEach((end) => end()))
  const [up, down] = [
    yield* direction(faultsTo.server, limits, close),
    yield* direction(faultsTo.client, limits, close)
  ]
  ends.push(up.end, down.end)
  let death: TransportError | undefined
  const sendTo = (outbox: Pipe<string>) => (text: string) =>
    Effect.flatMap(Queue.offer(outbox, text), (sent) =>
      sent ? Effect.void : Effect.fail(death ?? new TransportError({ kind: "closed", message: "the stream ended" }))
    )
  const exited = (exit: Exit.Exit<void, TransportError>) => {
    death = Option.getOrUndefined(Exit.findErrorOption(exit))
    Queue.endUnsafe(up.outbox)
    return death === undefined ? Queue.end(down.outbox) : Queue.fail(down.outbox, death)
  }
  yield* Effect.forkScoped(Effect.onExit(host.accept({ incoming: up.incoming, send: sendTo(down.outbox) }), exited))
  yield* Effect.addFinalizer(() => close)
  return { incoming: down.incoming, send: sendTo(up.outbox) } satisfies Connection
})

/** A shared stream to a host, as on stdio. Each opening starts the host afresh, and closing it stops the host. */
export const stream = (host: Host, { faults = [], onFault, restartable = true }: Options = {}): StreamTransport => {
  const refusals = faults.filter(
    (fault) => fault._tag === "Close" && fault.as === "unreachable" && fault.to === "server"
  )
  const rest = faults.filter((fault) => !refusals.includes(fault))
  const towards = (side: Side) =>
    rest.some(({ to }) => to === side) ? schedule({ faults: rest, onFault }, side) : undefined
  const faultsTo = { server: towards("server"), client: towards("client") }
  const refusalOf = schedule({ faults: refusals, onFault }, "server")
  const open = (limits: Limits) =>
    Effect.suspend(() => (refusalOf("") ? Effect.fail(broken("unreachable")) : connect(host, faultsTo, limits)))
  return { kind: "stream", name: "stream", restartable, open }
}

const unheard: Responder = { reply: () => {}, stream: () => () => Effect.void }

/** Holds an exchange up, or ends it, as its fault says. */
const gate = (): ((fault: Fault | undefined) => Effect.Effect<unknown, TransportError>) => {
  const passed = Latch.makeUnsafe()
  return (fault) => {
    if (fault?._tag === "Drop") return Effect.never
    if (fault?._tag === "Close") return Effect.fail(broken(fault.to === "server" ? fault.as : "network"))
    if (fault?._tag === "Reorder") return Effect.andThen(Effect.timeoutOption(passed.await, holdMs), Effect.sleep(1))
    return fault?._tag === "Delay" ? Effect.delay(passed.release, fault.ms) : passed.release
  }
}

interface Network {
  readonly endpoint: HttpEndpoint
  readonly faultsTo: Record<Side, Schedule>
  readonly gates: Record<Side, ReturnType<typeof gate>>
}

const exchange = Effect.fnUntraced(function* (
  { endpoint, faultsTo, gates }: Network,
  { method, url, headers, body = "" }: Parameters<HttpTransport.Exchange>[0]
) {
  const incoming = { method, url: url.pathname + url.search, headers: { host: url.host, ...headers }, body }
  const outward = faultsTo.server(body)
  yield* gates.server(outward)

  const head = Deferred.makeUnsafe<HttpReply, TransportError>()
  const chunks = yield* Queue.bounded<string, TransportError | Cause.Done>(capacity)
  // The bytes that a `content-length` has promised and the body has not yet had.
  let owed = 0
  const responder: Responder = {
    reply: (status, headers, body) => void Deferred.doneUnsafe(head, Exit.succeed({ status, headers, body })),
    stream: (status, headers) => {
      Deferred.doneUnsafe(head, Exit.succeed({ status, headers, body: Stream.fromQueue(chunks) }))
      owed = Number(headers["content-length"] ?? 0)
      return (chunk) =>
        Effect.map(Queue.offer(chunks, chunk), () => {
          if (owed > 0) owed -= encoder.encode(chunk).length
        })
    }
  }
  const ended = Effect.suspend(() => {
    if (!Deferred.isDoneUnsafe(head)) return Deferred.fail(head, broken())
    return owed > 0 ? Queue.fail(chunks, broken()) : Queue.end(chunks)
  })
  yield* Effect.forkScoped(Effect.ensuring(endpoint.handle(incoming, responder), ended))
  if (outward?._tag === "Duplicate") yield* Effect.forkScoped(endpoint.handle(incoming, unheard))

  const reply = yield* Deferred.await(head)
  const inward = faultsTo.client(typeof reply.body === "string" ? reply.body : "")
  yield* gates.client(inward)
  if (inward?._tag !== "Split") return reply
  const whole = typeof reply.body === "string" ? Stream.succeed(reply.body) : reply.body
  return { ...reply, body: Stream.flatMap(whole, (text) => Stream.fromIterable(pieces(text, inward.size))) }
})

/** The real `HttpTransport`, with its redirects and its HTTP+SSE fallback, to a host's endpoint at `/mcp`. */
export const http = (host: Host, options: Options = {}): ExchangeTransport => {
  const faultsTo = { server: schedule(options, "server"), client: schedule(options, "client") }
  const network = { endpoint: host.http(), faultsTo, gates: { server: gate(), client: gate() } }
  const headers = options.credentials ? { authorization: "Bearer simulated" } : undefined
  const transport = HttpTransport.make(Address.endpoint, { exchange: (request) => exchange(network, request), headers })
  return {
    ...transport,
    exchange: (request) =>
      Effect.flatMap(Effect.service(Address.Address), (url) =>
        url === undefined
          ? transport.exchange(request)
          : exchange(network, { ...request, url, headers: { ...headers, ...request.headers } })
      )
  }
}
