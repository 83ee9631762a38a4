import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import {
  type Connection,
  type ExchangeTransport,
  type StreamTransport,
  type Transport,
  TransportError
} from "mcp-negotiate"
import { type Host, Link, TransportContract, VirtualTime } from "mcp-negotiate/testkit"
import { describe, expect, it } from "vitest"

const check = (make: (host: Host) => Transport) =>
  VirtualTime.run(TransportContract.check((host) => Effect.sync(() => make(host))))

const bentStream = (bend: (connection: Connection) => Partial<Connection>) => (host: Host) => {
  const link = Link.stream(host)
  return { ...link, open: (limits) => Effect.map(link.open(limits), (it) => ({ ...it, ...bend(it) })) } as typeof link
}

const bentHttp = (bend: (link: ExchangeTransport) => ExchangeTransport["exchange"]) => (host: Host) => {
  const link = Link.http(host)
  return { ...link, exchange: bend(link) }
}

const unreachable = () => new TransportError({ kind: "unreachable", message: "could not connect" })

const bentBody = (
  bend: (body: Stream.Stream<string, TransportError>, again: ReturnType<ExchangeTransport["exchange"]>) => typeof body
) =>
  bentHttp(
    (link) => (request) =>
      Effect.map(link.exchange(request), ({ body, ...head }) => ({
        ...head,
        body: typeof body === "string" ? body : bend(body, link.exchange(request))
      }))
  )

const repeatsOn = (status: number, waitMs = 0) =>
  bentHttp(
    (link) => (request) =>
      Effect.flatMap(link.exchange(request), (reply) =>
        reply.status === status ? Effect.delay(link.exchange(request), waitMs) : Effect.succeed(reply)
      )
  )

const retries = bentHttp((link) => (request) => Effect.retry(link.exchange(request), { times: 1 }))
const disowns = bentHttp((link) => (request) => Effect.mapError(link.exchange(request), unreachable))

/** When its stream ends, it connects once more and repeats a message that has had no answer. */
const reconnects = (host: Host): StreamTransport => {
  const link = Link.stream(host)
  const open: StreamTransport["open"] = Effect.fnUntraced(function* (limits) {
    const [first, scope] = [yield* link.open(limits), yield* Effect.scope]
    let unanswered: string | undefined
    const again = Effect.gen(function* () {
      if (unanswered === undefined) return Stream.empty
      const { send, incoming } = yield* Scope.provide(link.open(limits), scope)
      return yield* Effect.as(send(unanswered), incoming)
    })
    const heard = Stream.tap(first.incoming, () => Effect.sync(() => (unanswered = undefined)))
    return {
      send: (text) => Effect.suspend(() => first.send((unanswered = text))),
      incoming: Stream.concat(heard, Stream.unwrap(again))
    }
  })
  return { ...link, open }
}

/** The contract cannot see into this far end, as if it were in another process. */
const elsewhere = (make: (host: Host) => Transport) => () => make(TransportContract.farEnd)

describe("the transport contract", () => {
  it("is kept by both links", async () => {
    expect(await Effect.runPromise(check(Link.stream))).toHaveLength(8)
    expect(await Effect.runPromise(check(Link.http))).toHaveLength(9)
  })

  it.for<[string, (host: Host) => Transport]>([
    ["reaches a far end elsewhere, on a stream", elsewhere(Link.stream)],
    ["reaches a far end elsewhere, on HTTP", elsewhere(Link.http)],
    [
      "leaves a failed exchange open",
      bentHttp((link) => (request) => Effect.catch(link.exchange(request), () => Effect.never))
    ],
    [
      "tries again when nothing was sent",
      (host) => {
        const link = Link.http(host, { faults: [{ _tag: "Close", as: "unreachable", to: "server", nth: 0 }] })
        const unsent = ({ kind }: TransportError) => kind === "unreachable"
        return { ...link, exchange: (request) => Effect.retry(link.exchange(request), { while: unsent }) }
      }
    ]
  ])("is kept by a transport that %s", async ([, make]) => {
    expect(await Effect.runPromise(check(make))).toContainEqual(expect.stringMatching(/neither sends again/))
  })

  it.for<[string, (host: Host) => Transport, RegExp]>([
    ["mangles characters", bentStream(({ send }) => ({ send: (text) => send(text.replace("漢", "?")) })), /unchanged/],
    [
      "lets short messages overtake",
      bentStream(({ send }) => ({ send: (text) => Effect.delay(send(text), text.length > 5000 ? 1 : 0) })),
      /order/
    ],
    [
      "never ends its stream",
      bentStream(({ incoming }) => ({ incoming: Stream.concat(incoming, Stream.never) })),
      /then ends/
    ],
    [
      "ends at a large message",
      bentStream(({ incoming }) => ({ incoming: Stream.takeWhile(incoming, (it) => (it as string).length < 2e6) })),
      /size limit/
    ],
    [
      "fails on an error status",
      bentHttp(
        (link) => (request) =>
          Effect.filterOrFail(
            link.exchange(request),
            ({ status }) => status < 400,
            () => new TransportError({ kind: "network", message: "bad status" })
          )
      ),
      /every status/
    ],
    [
      "buffers a reply",
      bentHttp(
        (link) => (request) =>
          Effect.flatMap(link.exchange(request), ({ body, ...head }) =>
            Effect.map(typeof body === "string" ? Effect.succeed(body) : Stream.mkString(body), (body) => ({
              ...head,
              body
            }))
          )
      ),
      /while it is open/
    ],
    ["sends a failed request again", retries, /before its reply/],
    ["sends a failed request again, to a far end elsewhere", elsewhere(retries), /before its reply/],
    ["calls a failed exchange unreachable", disowns, /before its reply/],
    ["calls a failed exchange unreachable, with a far end elsewhere", elsewhere(disowns), /before its reply/],
    ["calls a broken body unreachable", bentBody((body) => Stream.mapError(body, unreachable)), /breaks off/],
    [
      "sends again when a body breaks",
      bentBody((body, again) => Stream.catch(body, () => Stream.drain(Stream.fromEffect(Effect.scoped(again))))),
      /breaks off/
    ],
    ...[429, 500, 502, 503, 504].map((status): [string, (host: Host) => Transport, RegExp] => [
      `sends again after ${status}`,
      repeatsOn(status),
      /429 or a 5xx/
    ]),
    ["sends again ten seconds after a 503", repeatsOn(503, 10_000), /429 or a 5xx/],
    ["reconnects and repeats a message", reconnects, /leaves without answering/],
    ["reconnects and repeats a message, to a far end elsewhere", elsewhere(reconnects), /leaves without answering/],
    [
      "calls the end of its stream unreachable",
      bentStream(({ incoming }) => ({ incoming: Stream.concat(incoming, Stream.fail(unreachable())) })),
      /leaves without answering/
    ]
  ])("names the one clause broken by a transport that %s", async ([, make, clause]) => {
    expect(await Effect.runPromise(Effect.flip(check(make)))).toMatchObject({
      clauses: [expect.stringMatching(clause)]
    })
  })
})
