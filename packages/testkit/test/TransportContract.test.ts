import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { type Connection, type ExchangeTransport, type Transport, TransportError } from "mcp-negotiate"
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

describe("the transport contract", () => {
  it("is kept by both links", async () => {
    expect(await Effect.runPromise(check(Link.stream))).toHaveLength(7)
    expect(await Effect.runPromise(check(Link.http))).toHaveLength(6)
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
    ]
  ])("names the one clause broken by a transport that %s", async ([, make, clause]) => {
    expect(await Effect.runPromise(Effect.flip(check(make)))).toMatchObject({
      clauses: [expect.stringMatching(clause)]
    })
  })
})
