/** The clauses of the transport contract, by the kind of transport. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { Connection, ExchangeTransport, HttpRequest, StreamTransport } from "mcp-negotiate"
import { decode, encode, type Failure, type FarEnd, json, limits, mirrored, type Order } from "./FarEnd.ts"

interface Setting extends FarEnd {
  /** How long to wait for something that a transport need not end. */
  readonly patience: Duration.Duration
  /** What must stay the same of a message on a stream. */
  readonly form: (text: string) => unknown
}

export type Clause<T> = (transport: T, setting: Setting) => Effect.Effect<unknown, unknown, Scope.Scope>

const awkward = 'é 漢 😀 \u2028 \uFEFF "quoted" \\ \r\n data: x'

const isUnreachable = (error: unknown): boolean => Predicate.hasProperty(error, "kind") && error.kind === "unreachable"

const same = (actual: unknown, expected: unknown): Effect.Effect<void, string> => {
  const [got, wanted] = [actual, expected].map((value) => JSON.stringify(value) ?? "nothing") as [string, string]
  return got === wanted ? Effect.void : Effect.fail(`expected ${wanted.slice(0, 200)}, got ${got.slice(0, 200)}`)
}

/**
 * Plays a message that the far end counts, and judges what the transport made of it. `tally` asks a far end in another
 * process for its count. One that cannot tell, or that was started afresh, accuses nobody.
 */
const atMostOnce = Effect.fnUntraced(function* (
  { arrivals, patience }: Setting,
  occasion: string,
  play: (mark: string) => Effect.Effect<unknown, unknown, Scope.Scope>,
  tally: (mark: string) => Effect.Effect<string | undefined, unknown, Scope.Scope>
) {
  const mark = crypto.randomUUID()
  const settle = <A>(effect: Effect.Effect<A, unknown, Scope.Scope>) =>
    Effect.exit(Effect.timeout(Effect.scoped(effect), patience))
  const error = Option.getOrUndefined(Exit.findErrorOption(yield* settle(play(mark))))
  const count = arrivals.get(mark) ?? Number(Option.getOrElse(Exit.getSuccess(yield* settle(tally(mark))), () => 0))
  if (count > 1) return yield* Effect.fail(`after ${occasion}, the message had arrived ${count} times`)
  if (count === 1 && isUnreachable(error))
    return yield* Effect.fail(`${occasion} was reported as unreachable, though the message had arrived`)
})

type Streams = Readonly<Record<string, Clause<StreamTransport>>>

const open = Effect.fnUntraced(function* (transport: StreamTransport, { form }: Setting) {
  const { send, incoming }: Connection = yield* transport.open(limits)
  const inbox = yield* Stream.toQueue(incoming, { capacity: 1024 })
  const tell = (order: Order, id?: number) => send(encode(order, id))
  const next = Queue.take(inbox)
  const receives = (wanted: string) =>
    Effect.flatMap(next, (frame) => same(typeof frame === "string" ? form(frame) : frame, form(wanted)))
  const expect = (text: string, seen: number) => receives(encode({ text, seen }))
  return { send, tell, next, receives, expect }
})

const keepsOrder = (idOf: (index: number) => number | undefined): Clause<StreamTransport> =>
  Effect.fnUntraced(function* (transport, setting) {
    const { tell, expect } = yield* open(transport, setting)
    const texts = Array.from({ length: 100 }, (_, index) => `${index}`.repeat(index % 7 === 0 ? 10_000 : 1))
    yield* Effect.forEach(texts, (text, index) => tell({ text }, idOf(index)), { concurrency: "unbounded" })
    yield* Effect.forEach(texts, (text, index) => expect(text, index + 1))
  })

const largeMessages: Streams = {
  "carries a large message whole": Effect.fnUntraced(function* (transport, setting) {
    const { tell, expect } = yield* open(transport, setting)
    const text = "😀é".repeat(150_000)
    yield* tell({ text })
    yield* expect(text, 1)
  })
}

const endings: Streams = {
  "delivers the peer's last message, then ends": Effect.fnUntraced(function* (transport, setting) {
    const { tell, next, expect } = yield* open(transport, setting)
    yield* tell({ text: "bye", last: true })
    yield* expect("bye", 1)
    yield* Effect.matchEffect(next, { onFailure: () => Effect.void, onSuccess: (frame) => same(frame, undefined) })
    // A send to a peer that is gone may fail or vanish, but it may not hang or throw.
    yield* Effect.ignore(tell({ text: "late" }))
  }),
  "lets the server know when the client has gone": Effect.fnUntraced(function* (transport, setting) {
    yield* Effect.scoped(Effect.flatMap(open(transport, setting), ({ tell, next }) => Effect.andThen(tell({}), next)))
    yield* setting.released
  }),
  "reaches a fresh peer when opened again, if restartable": (transport, setting) => {
    const visit = Effect.flatMap(open(transport, setting), ({ tell, expect }) =>
      Effect.andThen(tell({}), expect("", 1))
    )
    return transport.restartable ? Effect.andThen(Effect.scoped(visit), visit) : Effect.void
  },
  "neither sends again nor says unreachable when the peer leaves without answering": Effect.fnUntraced(
    function* (transport, setting) {
      let ending: unknown
      const play = Effect.fnUntraced(function* (mark: string) {
        const { tell, next } = yield* open(transport, setting)
        yield* Effect.andThen(tell({}), next)
        yield* tell({ mark, last: true, silent: true })
        ending = yield* Effect.catch(next, Effect.succeed)
      })
      const tally = Effect.fnUntraced(function* (mark: string) {
        if (!transport.restartable) return undefined
        const { tell, next } = yield* open(transport, setting)
        return decode(yield* Effect.andThen(tell({ tally: mark }), next)).text
      })
      yield* atMostOnce(setting, "the peer's leaving", play, tally)
      // The peer has answered once, which shows that it was reached even if its count went with it.
      if (isUnreachable(ending)) return yield* Effect.fail("the peer's leaving was reported as unreachable")
      if (typeof ending === "string") return yield* Effect.fail("an answer came after the peer had left")
    }
  )
}

export const stream: Streams = {
  "carries text unchanged, both ways": Effect.fnUntraced(function* (transport, setting) {
    const { tell, expect } = yield* open(transport, setting)
    yield* tell({ text: awkward })
    yield* expect(awkward, 1)
  }),
  "keeps the order of messages sent from many fibers": keepsOrder(() => undefined),
  ...largeMessages,
  "goes on after a message past the size limit": Effect.fnUntraced(function* (transport, setting) {
    const { tell, next, expect } = yield* open(transport, setting)
    yield* tell({ pad: limits.messageBytes })
    yield* same(decode(yield* next), { text: "oversized" })
    yield* tell({ text: "next" })
    yield* expect("next", 2)
  }),
  ...endings
}

const payload = { text: awkward, values: [null, false, 0, -1.5, "", [], {}], _meta: { "example.com/unknown": null } }

const everyKind = [
  { id: 0, method: mirrored, params: payload },
  { id: "1", method: mirrored },
  { method: mirrored, params: payload },
  { id: 0, result: payload },
  { id: "1", error: { code: -32000, message: awkward, data: payload } }
].map((fields) => JSON.stringify({ jsonrpc: "2.0", ...fields }))

/**
 * For a transport of parsed messages, behind `Sdk.channel`. It has no text to keep, and the size limit is applied for
 * it, so a clause on either would credit it with the adapter's work.
 */
export const parsed: Streams = {
  "carries every kind of message with its values unchanged, both ways": Effect.fnUntraced(
    function* (transport, setting) {
      const { send, receives } = yield* open(transport, setting)
      for (const text of everyKind) yield* Effect.andThen(send(text), receives(text))
    }
  ),
  // The adapter lets only the sends of requests overlap.
  "keeps the order of messages whose sends overlap": keepsOrder((index) => index),
  ...largeMessages,
  ...endings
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

/** The transport may fail, or report whatever came. An honest listener may also leave such an exchange open. */
const survives =
  (...failures: ReadonlyArray<Failure>): Clause<ExchangeTransport> =>
  (transport, setting) => {
    const read = (order: Order) => Effect.flatMap(ask(transport, "POST", order), ({ body }) => Stream.mkString(body))
    return Effect.forEach(failures, (failure) =>
      atMostOnce(
        // A status is a whole reply, so a transport that keeps it back is waiting to send again.
        typeof failure === "number" ? { ...setting, patience: Duration.infinity } : setting,
        typeof failure === "number" ? `status ${failure}` : failure,
        (mark) => read({ mark, failure }),
        (tally) => read({ tally })
      )
    )
  }

export const exchange: Readonly<Record<string, Clause<ExchangeTransport>>> = {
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
  "delivers a body while it is open, and aborts it with the scope": Effect.fnUntraced(function* (
    transport,
    { released }
  ) {
    const start = Effect.flatMap(ask(transport, "POST", { text: "é😀", hold: true }), ({ body }) => {
      let read = ""
      return Effect.map(
        Stream.runDrain(Stream.takeUntil(body, (piece) => (read += piece).endsWith("\n\n"))),
        () => read
      )
    })
    yield* same(yield* Effect.scoped(start), "data: é😀\n\n")
    yield* released
  }),
  "neither sends again nor says unreachable when an exchange fails before its reply": survives(
    "no reply",
    "an oversized head"
  ),
  "neither sends again nor says unreachable when a reply breaks off": survives(
    "a body that stops short",
    "a stream that ends within an event"
  ),
  "sends nothing again after 429 or a 5xx": survives(429, 500, 502, 503, 504)
}
