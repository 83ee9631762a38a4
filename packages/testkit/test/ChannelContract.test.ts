import type { Sdk } from "mcp-negotiate"
import { TransportContract } from "mcp-negotiate/testkit"
import { describe, expect, it } from "vitest"

type Deliver = (message: unknown) => void

interface Faults {
  /** Stands between one end's `send` and the other's `onmessage`. */
  readonly carry?: (message: Record<string, unknown>, deliver: Deliver) => unknown
  /** The end whose peer is not told of its closing. */
  readonly mute?: "client" | "server"
}

const pairOf = ({ carry = (message, deliver) => deliver(message), mute }: Faults = {}) => {
  const end = (name: string, other: () => Sdk.Channel): Sdk.Channel => ({
    start: async () => {},
    send: async (message) => {
      await carry(message as Record<string, unknown>, (it) => other().onmessage?.(it))
    },
    close: async () => (name === mute ? undefined : other().onclose?.())
  })
  const client: Sdk.Channel = end("client", () => server)
  const server: Sdk.Channel = end("server", () => client)
  return [client, server] as const
}

const rewriting = (replacer: (key: string, value: unknown) => unknown): Faults => ({
  carry: (message, deliver) => deliver(JSON.parse(JSON.stringify(message, replacer)))
})

const broken = (pair: Parameters<typeof TransportContract.checkChannel>[0], timeout?: number) =>
  TransportContract.checkChannel(pair, { timeout }).then(
    () => expect.unreachable(),
    (error: TransportContract.ContractBroken) => error
  )

describe("the contract of a transport in the SDK's shape", () => {
  it("claims nothing about text or the size limit, which such a transport never sees", async () => {
    const kept = await TransportContract.checkChannel(() => pairOf())
    expect(kept).toHaveLength(7)
    expect(kept.join()).not.toMatch(/text|limit/)
  })

  it("is kept by a transport that rebuilds a message with its members in another order", async () => {
    const carry: Faults["carry"] = (message, deliver) => deliver(Object.fromEntries(Object.entries(message).reverse()))
    expect(await TransportContract.checkChannel(async () => pairOf({ carry }))).toHaveLength(7)
  })

  it("takes a server's end that exists only once the client's has started", async () => {
    const pair = () => {
      const [client, server] = pairOf()
      const accepted = new Promise<Sdk.Channel>((accept) => {
        client.start = () => new Promise((started) => accept(Object.assign(server, { start: async () => started() })))
      })
      return [client, accepted] as const
    }
    expect(await TransportContract.checkChannel(pair)).toHaveLength(7)
  })

  it.for<[string, Faults, RegExp]>([
    ["mangles characters", rewriting((_, it) => (typeof it === "string" ? it.replace("漢", "?") : it)), /unchanged/],
    ["drops null", rewriting((_, it) => it ?? undefined), /unchanged/],
    ["turns ids into strings", rewriting((key, it) => (key === "id" && it === 0 ? "0" : it)), /unchanged/],
    ["cuts long strings", rewriting((_, it) => (typeof it === "string" ? it.slice(0, 65_536) : it)), /large/],
    [
      "lets short messages overtake",
      {
        carry: (message, deliver) =>
          JSON.stringify(message).length > 5000
            ? new Promise(setImmediate).then(() => deliver(message))
            : deliver(message)
      },
      /order/
    ]
  ])("names the one clause broken by a transport that %s", async ([, faults, clause]) => {
    const error = await broken(() => pairOf(faults))
    expect(error).toBeInstanceOf(TransportContract.ContractBroken)
    expect(error.clauses).toEqual([expect.stringMatching(clause)])
  })

  it("finds a transport that delivers a message twice", async () => {
    const { clauses } = await broken(() => pairOf({ carry: (message, deliver) => [message, message].map(deliver) }))
    expect(clauses).toContainEqual(expect.stringMatching(/order/))
  })

  it.for([
    ["client", /lets the server know/],
    ["server", /then ends/]
  ] as const)("finds a transport that does not report the %s's leaving", async ([mute, clause]) => {
    expect((await broken(() => pairOf({ mute }), 500)).clauses).toContainEqual(expect.stringMatching(clause))
  })

  it("says why when there is no pair, or an end does not start", async () => {
    const refuse = () => Promise.reject(new Error("port taken"))
    const bent = (index: 0 | 1) => () => {
      const ends = pairOf()
      ends[index].start = refuse
      return ends
    }
    for (const pair of [refuse, bent(0), bent(1)]) expect((await broken(pair)).message).toContain("port taken")
  })
})
