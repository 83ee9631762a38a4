import * as Effect from "effect/Effect"
import { Client, type JsonObject, RpcError, type Server, Transport } from "mcp-negotiate"
import { ClientPeer, Laws, Link, ServerPeer, Simulation, Subject, VirtualTime } from "mcp-negotiate/testkit"
import { describe, expect, it } from "vitest"

const sunny = { content: [{ type: "text", text: "sunny" }] }
const forecast: Server.Handler = ({ name }) =>
  name === "forecast" ? Effect.succeed(sunny) : Effect.die(new Error("No such tool"))

/** A tool whose `text` must be repeated in a header. */
const mirrored = (name: string) => ({
  name,
  inputSchema: { type: "object", properties: { text: { type: "string", "x-mcp-header": "Text" } } }
})

const using = <A, E>(options: Partial<Server.Options>, use: (client: Client.Client) => Effect.Effect<A, E>) =>
  Effect.gen(function* () {
    const host = yield* Subject.server(options).start(ServerPeer.dual(), () => {})
    return yield* use(yield* Effect.provideService(Client.make(), Transport, Link.http(host)))
  }).pipe(Effect.scoped, VirtualTime.run, Effect.runPromise)

const callOf = async (handlers: Server.Options["handlers"], client = ClientPeer.modern()) => {
  const scenario = { link: "http", client, server: ServerPeer.dual() } as const
  const parts = { client: Subject.simulatedClient(), server: Subject.server({ handlers }) }
  return (await Effect.runPromise(Simulation.run(scenario, parts))).calls[0]
}

describe("our server as a subject", () => {
  it.for<[string, Server.Options["handlers"]]>([
    ["its own tools/call", { "tools/call": forecast }],
    ["a catch-all that fails on all else", { "*": forecast }],
    [
      "a catch-all that knows no tools/list",
      { "tools/call": forecast, "*": () => Effect.fail(new RpcError({ code: -32601, message: "Method not found" })) }
    ],
    [
      "an echo of its own",
      { "tools/call": forecast, "tools/list": () => Effect.succeed({ tools: [mirrored("echo")] }) }
    ]
  ])("serves echo beside the tools of a server with %s", async ([, handlers]) => {
    expect(await callOf(handlers)).toMatchObject({ outcome: "answered", runs: 1 })
    expect(await using({ handlers }, (it) => it.request("tools/call", { name: "forecast" }))).toMatchObject(sunny)
  })

  it("keeps the laws with tools of its own", async () => {
    const check = Laws.checkServer(Subject.server({ handlers: { "tools/call": forecast } }), { runs: 100, seed: 1 })
    expect(await Effect.runPromise(check)).toMatchObject({ runs: 100 })
  })

  it("lists echo once among its own pages", async () => {
    const list = ({ cursor }: JsonObject) =>
      Effect.succeed(
        cursor === undefined
          ? { tools: [mirrored("a")], nextCursor: "2" }
          : { tools: [mirrored("echo"), mirrored("b")] }
      )
    const pages = await using({ handlers: { "tools/list": list } }, (client) =>
      Effect.all([client.request("tools/list"), client.request("tools/list", { cursor: "2" })])
    )
    expect(pages).toMatchObject([
      { tools: [{ name: "a" }, { name: "echo" }], nextCursor: "2" },
      { tools: [{ name: "b" }] }
    ])
  })

  it("does not hide a listing that fails its modern calls", async () => {
    const handlers = { "tools/list": () => Effect.die(new Error("No database")) }
    expect(await callOf(handlers)).toMatchObject({ outcome: "failed", runs: 0 })
  })

  it("declares tools beside the capabilities that it was given", async () => {
    const verdict = await using({ capabilities: { prompts: {} } }, (client) => client.verdict)
    expect(verdict).toMatchObject({ capabilities: { prompts: {}, tools: {} } })
  })
})
