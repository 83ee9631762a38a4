import * as Effect from "effect/Effect"
import { ClientPeer, type Scenario, ServerPeer, Simulation, Subject, Transcript } from "mcp-negotiate/testkit"
import { describe, expect, it } from "vitest"

const play = (link: Scenario["link"], client: ClientPeer.ClientPeer, server: ServerPeer.ServerPeer) =>
  Effect.runPromise(Simulation.run({ link, client, server }, { client: Subject.simulatedClient() }))
const answers = ({ transcript }: Simulation.Run) => Transcript.table(transcript).match(/(?<=server {2}).*/g) ?? []
const sending = (name: string, value: string) => ClientPeer.legacy(undefined, { _tag: "Header", name, value })

describe("a simulated server", () => {
  it.for<[ServerPeer.Quirk, ClientPeer.ClientPeer, string, string]>([
    [{ _tag: "ServesAnySession" }, sending("mcp-session-id", "other"), "404 error -32001", "200 result"],
    [{ _tag: "IgnoresVersionHeader" }, sending("mcp-protocol-version", "foobar"), "400 error -32000", "200 result"],
    [{ _tag: "WrongStatus", status: 200 }, sending("mcp-session-id", "other"), "404 error -32001", "200 error -32001"],
    [{ _tag: "Stateless" }, ClientPeer.legacy(undefined, { _tag: "SkipsHandshake" }), "400 error -32000", "200 result"]
  ])("keeps a rule of HTTP until it is given %j", async ([quirk, client, kept, broken]) => {
    expect(answers(await play("http", client, ServerPeer.dual())).at(-1)).toBe(kept)
    expect(answers(await play("http", client, ServerPeer.dual(quirk))).at(-1)).toBe(broken)
  })

  it("omits resultType only when told to, and only on the link that it is told", async () => {
    const server = ServerPeer.modern({ _tag: "Omits", field: "resultType", only: "http" })
    const text = async (link: Scenario["link"]) =>
      Transcript.stringify((await play(link, ClientPeer.modern(), server)).transcript)
    expect(await text("stream")).toContain("resultType")
    expect(await text("http")).not.toContain("resultType")
  })

  const everything = "2026-07-28, 2025-11-25, 2025-06-18, 2025-03-26, 2024-11-05"
  it.for<[keyof typeof ServerPeer.presets, string, string]>([
    ["typescript 1.0", "error -32601", "405"],
    ["typescript 1.32", "error -32601", "400 error -32000"],
    ["typescript 2.6", "result [2026-07-28]", "200 result [2026-07-28]"],
    ["python 1.4", "the process exited with code 1", "405"],
    ["python 1.28", "error -32602", "400 error -32600"],
    ["effect 4.2", `result [${everything}]`, `200 result [${everything}]`],
    ["effect 4.2 legacy", "error -32601", `400 error -32022 [${everything.slice(12)}]`]
  ])("takes a probe as %s does, on each link", async ([name, ...expected]) => {
    const first = async (link: Scenario["link"]) =>
      answers(await play(link, ClientPeer.dual(), ServerPeer.presets[name]))[0]
    expect([await first("stream"), await first("http")]).toEqual(expected)
  })
})
