/**
 * What a client and a server may assume of any transport, as one check. The far end takes its orders from the messages
 * themselves, so it can run in another process, and one run covers the client's and the server's half together.
 */
import * as Cause from "effect/Cause"
import * as Data from "effect/Data"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Latch from "effect/Latch"
import * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import {
  type Connection,
  defaultLimits,
  type ExchangeTransport,
  type HttpEndpoint,
  type HttpRequest,
  type JsonRpc,
  type Limits,
  type StreamTransport,
  type Transport
} from "mcp-negotiate"
import type { Host } from "./Host.ts"

/** A transport broke the contract. The message names each broken clause and what happened instead. */
export class ContractBroken extends Data.TaggedError("ContractBroken")<{
  readonly message: string
  readonly clauses: ReadonlyArray<string>
}> {}

interface Order {
  readonly text?: string
  /** The length of padding to answer with. */
  readonly pad?: number
  /** Leave after answering. */
  readonly last?: boolean
  readonly status?: number
  /** Send the start of a body and hold it open. */
  readonly hold?: boolean
}

const limits: Limits = { ...defaultLimits, messageBytes: 2 * 1024 * 1024 }
const awkward = 'é 漢 😀 \u2028 \uFEFF "quoted" \\ \r\n data: x'
const json = { "content-type": "application/json", accept: "application/json, text/event-stream" }

// Orders are valid notifications, since a transport may refuse what is not JSON-RPC.
const encode = (params: Order & { readonly seen?: number }): string =>
  JSON.stringify({ jsonrpc: "2.0", method: "notifications/contract", params })
const decode = (frame: JsonRpc.Frame): Order =>
  typeof frame !== "string" || frame.length > limits.messageBytes
    ? { text: "oversized" }
    : frame === ""
      ? {}
      : (JSON.parse(frame) as { readonly params: Order }).params

/** `released` is open while the far end serves nobody. */
const makeFarEnd = (released: Latch.Latch): Host => {
  const occupied = <A, E>(effect: Effect.Effect<A, E>): Effect.Effect<A, E> =>
    Effect.ensuring(Effect.andThen(released.close, effect), released.open)
  const handle: HttpEndpoint["handle"] = ({ method, headers, body }, responder) =>
    Effect.suspend(() => {
      const { text = "", status = 200, hold } = decode(body)
      if (hold) {
        const write = responder.stream(200, { "content-type": "text/event-stream" })
        return occupied(Effect.andThen(write(`data: ${text}\n\n`), Effect.never))
      }
      const mirrored = { ...json, "mcp-session-id": `${method} ${headers["mcp-name"]}`, "retry-after": "7" }
      return Effect.sync(() => responder.reply(status, mirrored, text))
    })
  return {
    http: () => ({ limits, handle }),
    accept: ({ incoming, send }) => {
      let seen = 0
      const orders = Stream.takeUntil(Stream.map(incoming, decode), (order) => order.last === true)
      return Stream.runForEach(orders, ({ text = "", pad = 0 }) =>
        send(encode({ text: text + "x".repeat(pad), seen: ++seen }))
      ).pipe(Effect.ignore, occupied)
    }
  }
}

/** The far end, for a transport whose server is another process: there, call `farEnd.accept` with the connection. */
export const farEnd: Host = makeFarEnd(Latch.makeUnsafe(true))

type Clause<T> = (transport: T, released: Effect.Effect<void>) => Effect.Effect<unknown, unknown, Scope.Scope>

const same = (actual: unknown, expected: unknown): Effect.Effect<void, string> => {
  const [got, wanted] = [actual, expected].map((value) => JSON.stringify(value) ?? "nothing") as [string, string]
  return got === wanted ? Effect.void : Effect.fail(`expected ${wanted.slice(0, 200)}, got ${got.slice(0, 200)}`)
}

const open = Effect.fnUntraced(function* (transport: StreamTransport) {
  const { send, incoming }: Connection = yield* transport.open(limits)
  const inbox = yield* Stream.toQueue(incoming, { capacity: 1024 })
  const tell = (order: Order) => send(encode(order))
  const next = Queue.take(inbox)
  const expect = (text: string, seen: number) => Effect.flatMap(next, (frame) => same(frame, encode({ text, seen })))
  return { tell, next, expect }
})

const streamClauses: Readonly<Record<string, Clause<StreamTransport>>> = {
  "carries text unchanged, both ways": Effect.fnUntraced(function* (transport) {
    const { tell, expect } = yield* open(transport)
    yield* tell({ text: awkward })
    yield* expect(awkward, 1)
  }),
  "keeps the order of messages sent from many fibers": Effect.fnUntraced(function* (transport) {
    const { tell, expect } = yield* open(transport)
    const texts = Array.from({ length: 100 }, (_, index) => `${index}`.repeat(index % 7 === 0 ? 10_000 : 1))
    yield* Effect.forEach(texts, (text) => tell({ text }), { concurrency: "unbounded" })
    yield* Effect.forEach(texts, (text, index) => expect(text, index + 1))
  }),
  "carries a large message whole": Effect.fnUntraced(function* (transport) {
    const { tell, expect } = yield* open(transport)
    const text = "😀é".repeat(150_000)
    yield* tell({ text })
    yield* expect(text, 1)
  }),
  "goes on after a message past the size limit": Effect.fnUntraced(function* (transport) {
    const { tell, next, expect } = yield* open(transport)
    yield* tell({ pad: limits.messageBytes })
    yield* same(decode(yield* next), { text: "oversized" })
    yield* tell({ text: "next" })
    yield* expect("next", 2)
  }),
  "delivers the peer's last message, then ends": Effect.fnUntraced(function* (transport) {
    const { tell, next, expect } = yield* open(transport)
    yield* tell({ text: "bye", last: true })
    yield* expect("bye", 1)
    yield* Effect.matchEffect(next, { onFailure: () => Effect.void, onSuccess: (frame) => same(frame, undefined) })
    // A send to a peer that is gone may fail or vanish, but it may not hang or throw.
    yield* Effect.ignore(tell({ text: "late" }))
  }),
  "lets the server know when the client has gone": Effect.fnUntraced(function* (transport, released) {
    yield* Effect.scoped(Effect.flatMap(open(transport), ({ tell, next }) => Effect.andThen(tell({}), next)))
    yield* released
  }),
  "reaches a fresh peer when opened again, if restartable": (transport) => {
    const visit = Effect.flatMap(open(transport), ({ tell, expect }) => Effect.andThen(tell({}), expect("", 1)))
    return transport.restartable ? Effect.andThen(Effect.scoped(visit), visit) : Effect.void
  }
}

const ask = Effect.fnUntraced(function* (transport: ExchangeTransport, method: HttpRequest["method"], order?: Order) {
  const headers = { ...json, "mcp-name": "a=b, c" }
  const reply = yield* transport.exchange({ method, headers, body: order && encode(order) })
  return { ...reply, body: typeof reply.body === "string" ? Stream.succeed(reply.body) : reply.body }
})

const echoes = (transport: ExchangeTransport, text: string, status = 200) =>
  Effect.flatMap(ask(transport, "POST", { text, status }), (reply) =>
    Effect.flatMap(Stream.mkString(reply.body), (body) => same([reply.status, body], [status, text]))
  )

const exchangeClauses: Readonly<Record<string, Clause<ExchangeTransport>>> = {
  "carries a body unchanged, both ways": (transport) => echoes(transport, awkward),
  "carries each method, and headers by lower-case name": (transport) =>
    Effect.forEach(["POST", "GET", "DELETE"] as const, (method) =>
      Effect.flatMap(ask(transport, method, method === "POST" ? {} : undefined), ({ headers }) =>
        same([headers["mcp-session-id"], headers["retry-after"]], [`${method} a=b, c`, "7"])
      )
    ),
  "reports every status with its body, and fails on none": (transport) =>
    Effect.forEach([202, 400, 401, 404, 405, 429, 500, 503], (status) =>
      echoes(transport, status === 202 ? "" : `status ${status}`, status)
    ),
  "gives each of many exchanges its own reply": (transport) =>
    Effect.forEach(Array.from({ length: 20 }).keys(), (index) => echoes(transport, `${index}`), {
      concurrency: "unbounded"
    }),
  "carries a large body whole": (transport) => echoes(transport, "😀é".repeat(150_000)),
  "delivers a body while it is open, and aborts it with the scope": Effect.fnUntraced(function* (transport, released) {
    const start = Effect.flatMap(ask(transport, "POST", { text: "é😀", hold: true }), ({ body }) => {
      let read = ""
      return Effect.map(
        Stream.runDrain(Stream.takeUntil(body, (piece) => (read += piece).endsWith("\n\n"))),
        () => read
      )
    })
    yield* same(yield* Effect.scoped(start), "data: é😀\n\n")
    yield* released
  })
}

/**
 * Checks a transport of either kind, and returns the clauses that it kept. `connect` puts the given far end behind the
 * server's half, as it would a `Server`, and returns the client's half. It is called afresh for each clause.
 */
export const check = <E, R>(
  connect: (farEnd: Host) => Effect.Effect<Transport, E, R>,
  options: { readonly timeout?: Duration.Input | undefined } = {}
): Effect.Effect<ReadonlyArray<string>, ContractBroken | E, Exclude<R, Scope.Scope>> =>
  Effect.gen(function* () {
    const { kind, name } = yield* Effect.scoped(connect(farEnd))
    const clauses = Object.entries(kind === "stream" ? streamClauses : exchangeClauses) as ReadonlyArray<
      [string, Clause<Transport>]
    >
    const broken = new Map<string, string>()
    for (const [clause, run] of clauses) {
      const released = Latch.makeUnsafe(true)
      const exit = yield* Effect.flatMap(connect(makeFarEnd(released)), (transport) =>
        Effect.timeoutOrElse(Effect.scoped(run(transport, released.await)), {
          duration: options.timeout ?? "20 seconds",
          orElse: () => Effect.fail("it was still waiting at the timeout")
        }).pipe(Effect.exit)
      ).pipe(Effect.scoped)
      if (Exit.isSuccess(exit)) continue
      const cause = Cause.squash(exit.cause)
      broken.set(clause, Cause.isDone(cause) ? "the stream ended early" : String(cause))
    }
    if (broken.size === 0) return clauses.map(([clause]) => clause)
    const lines = [...broken].map(([clause, cause]) => `- ${clause}: ${cause}`)
    const message = [`The "${name}" transport breaks the contract:`, ...lines].join("\n")
    return yield* new ContractBroken({ message, clauses: [...broken.keys()] })
  })
