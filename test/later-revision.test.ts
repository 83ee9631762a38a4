/** Runs the library with one more row in its revision table, and nothing else changed. */
import * as Effect from "effect/Effect"
import { Check, Client, Revision, Server, Transport } from "mcp-negotiate"
import { Laws, Link, ServerPeer, Subject, VirtualTime } from "mcp-negotiate/testkit"
import { describe, expect, it, vi } from "vitest"

const next = vi.hoisted(() => "2040-06-30")
vi.mock(import("../packages/core/src/protocol/Revision.ts"), async () => {
  const [{ readFileSync }, { transformSync }] = await Promise.all([import("node:fs"), import("oxc-transform")])
  const source = readFileSync(new URL("../packages/core/src/protocol/Revision.ts", import.meta.url), "utf8")
  const extended = source.replace(/^(const changes\b[^]*?)\n\]$/m, `$1, { version: "${next}" }]`)
  return import(`data:text/javascript;base64,${btoa(transformSync("Revision.ts", extended).code)}`)
})

const on = <A, E>(transport: Transport, effect: Effect.Effect<A, E, Transport>) =>
  Effect.runPromise(VirtualTime.run(Effect.provideService(effect, Transport, transport)))
const agreed = Effect.scoped(Effect.flatMap(Client.make(), (client) => client.verdict))

it("has the made-up revision as its newest", () => {
  expect(Revision.newest).toMatchObject({ version: next, era: "modern" })
})

describe.each(Object.entries({ stream: Link.stream, http: Link.http }))("over %s", (_name, link) => {
  const to = (peer: ServerPeer.ServerPeer) => link(ServerPeer.make(peer))

  it("our client and server agree on it", async () => {
    const program = Effect.flatMap(Server.make({ info: { name: "next", version: "1" }, handlers: {} }), (server) =>
      Effect.provideService(agreed, Transport, link(server))
    )
    expect(await Effect.runPromise(VirtualTime.run(Effect.scoped(program)))).toMatchObject({ version: next })
  })

  it("a client steps down to a server that lacks it", async () => {
    expect(await on(to(ServerPeer.dual()), agreed)).toMatchObject({ version: "2026-07-28" })
  })

  it.for([
    ["a faultless modern server", ServerPeer.dual(), []],
    ["one with no discover", ServerPeer.modern({ _tag: "Error", on: "probe", code: -32601 }), ["discover.missing"]],
    [
      "one that names no versions",
      ServerPeer.modern({ _tag: "NamesNoVersions" }),
      ["version.unlisted", "initialize.names-no-versions"]
    ],
    [
      "a legacy one that ignores probes",
      ServerPeer.legacy(undefined, { _tag: "Silent", on: "early", only: "stream" }),
      []
    ]
  ] as const)("check does not blame %s for lacking it", async ([, peer, rules]) => {
    const { revisions, findings } = await on(to(peer), Check.run())
    expect(revisions).toEqual(peer.versions)
    expect(findings.map(({ rule }) => rule)).toEqual(rules)
  })
})

it("keeps the laws", async () => {
  const options = { runs: 50, seed: 1 }
  const checks = Effect.all([Laws.checkClient(Subject.client(), options), Laws.checkServer(Subject.server(), options)])
  expect(await Effect.runPromise(checks)).toMatchObject([{ runs: 50 }, { runs: 50 }])
})
