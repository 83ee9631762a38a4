import * as Effect from "effect/Effect"
import { type HttpEndpoint, Revision, RpcError, Server } from "mcp-negotiate"
import { describe, expect, test } from "vitest"
import { connect, info, links, post, postModern, run, tool } from "../Pair.ts"

describe.each(links)("$era, $link", (link) => {
  test("each side gets the mutual extensions with the other's settings", () =>
    run(function* () {
      const { client } = yield* connect(
        link,
        {
          capabilities: { extensions: { "com.example/both": { from: "server" }, "com.example/server": {} } },
          handlers: { "tools/call": (_, { extensions }) => Effect.succeed({ extensions }) }
        },
        { capabilities: { extensions: { "com.example/both": { from: "client" }, "com.example/client": {} } } }
      )
      expect((yield* client.discover).extensions).toEqual({ "com.example/both": { from: "server" } })
      expect((yield* client.request("tools/call", tool)).extensions).toEqual({ "com.example/both": { from: "client" } })
    }))

  test("`require` fails with -32021 and names only what is missing", () =>
    run(function* () {
      const extensions = { "com.example/a": {} }
      const { client } = yield* connect(
        link,
        { handlers: { "tools/call": (_, context) => Effect.as(context.require({ roots: {}, extensions }), {}) } },
        { capabilities: { roots: {} } }
      )
      const error = yield* Effect.flip(client.request("tools/call", tool))
      expect(error).toMatchObject({ code: -32021 })
      expect((error as RpcError).data).toEqual({ requiredCapabilities: { extensions } })
    }))

  test("a missing resource reaches the caller with the newest code", () =>
    run(function* () {
      const missing = { code: -32602, message: "Gone.", data: { uri: "file:///a" } }
      const { client } = yield* connect(link, {
        handlers: { "resources/read": () => Effect.fail(new RpcError(missing)) }
      })
      expect(yield* Effect.flip(client.request("resources/read", missing.data))).toMatchObject(missing)
    }))
})

test.each(["stream", "http"].flatMap((link) => ["discover", "lazy"].map((opening) => ({ link, opening }))))(
  "a client that is behind every modern revision of a server reaches it in the legacy era: $link, $opening",
  ({ link, opening }) =>
    run(function* () {
      const served: Array<string> = []
      const handlers = { "tools/call": (_, { version }) => Effect.sync(() => (served.push(version), { content: [] })) }
      const revisions = ["2027-01-15", "2025-11-25"]
      const { client } = yield* connect({ era: "auto", link }, { revisions, handlers }, { opening })
      yield* client.request("tools/call", tool)
      expect(served).toEqual(["2025-11-25"])
    })
)

describe("x-mcp-header", () => {
  const routed = (header: string, name = "query") => ({
    name,
    inputSchema: { type: "object", properties: { region: { type: "string", "x-mcp-header": header } } }
  })
  const call = { name: "query", arguments: { region: "Zürich" } }
  const modernHttp = { era: "modern", link: "http" }
  const serving = (tools: () => ReadonlyArray<object>, ran: Array<unknown> = []) => ({
    handlers: {
      "tools/list": () => Effect.sync(() => ({ tools: tools() })),
      "tools/call": (params: unknown) => Effect.sync(() => (ran.push(params), { content: [] }))
    }
  })

  test.each(links)("is sent on modern HTTP alone, and a call runs once without a listing first: $era, $link", (link) =>
    run(function* () {
      const ran: Array<unknown> = []
      const { client, sent } = yield* connect(
        link,
        serving(() => [routed("Region")], ran)
      )
      yield* client.request("tools/call", call)
      const header = sent.findLast(({ method }) => method === "tools/call")?.headers?.["mcp-param-region"]
      expect(header).toBe(link.era === "modern" && link.link === "http" ? "=?base64?WsO8cmljaA==?=" : undefined)
      expect(ran).toHaveLength(1)
    })
  )

  test("follows a tool whose header has changed", () =>
    run(function* () {
      let header = "Region"
      const { server, client, sent } = yield* connect(
        modernHttp,
        serving(() => [routed(header)])
      )
      yield* client.request("tools/list")
      yield* client.request("tools/call", call)
      header = "Zone"
      yield* server.publish("notifications/tools/list_changed")
      yield* client.request("tools/call", call)
      expect(sent.at(-1)?.headers).toHaveProperty("mcp-param-zone")
    }))

  test("that is invalid hides its own tool and no other", () =>
    run(function* () {
      const { client } = yield* connect(
        modernHttp,
        serving(() => [routed("no good", "bad"), routed("Region")])
      )
      expect((yield* client.request("tools/list")).tools).toEqual([routed("Region")])
    }))

  test.each([{}, { "mcp-param-region": "Bern" }])("as %j is refused with -32020 before the handler runs", (headers) =>
    run(function* () {
      const ran: Array<unknown> = []
      const { endpoint } = yield* connect(
        modernHttp,
        serving(() => [routed("Region")], ran)
      )
      expect(yield* postModern(endpoint, "tools/call", call, headers)).toMatchObject({
        status: 400,
        json: { error: { code: -32020 } }
      })
      expect(ran).toEqual([])
    })
  )
})

describe.each(Revision.versions(Revision.known, "legacy"))("a %s session on HTTP", (version) => {
  const request = (id: number, method: string, params = {}) => ({ jsonrpc: "2.0", id, method, params })
  const open = Effect.gen(function* () {
    const server = yield* Server.make({
      info,
      handlers: {
        "tools/call": (_, context) => Effect.as(context.progress({ progress: 1 }), { content: [] }),
        "resources/read": (data) => Effect.fail(new RpcError({ code: -32602, message: "Gone.", data }))
      }
    })
    const endpoint: HttpEndpoint = server.http()
    const hello = yield* post(
      endpoint,
      request(0, "initialize", { protocolVersion: version, capabilities: {}, clientInfo: info })
    )
    const headers = { "mcp-session-id": hello.headers["mcp-session-id"], "mcp-protocol-version": version }
    yield* post(endpoint, { jsonrpc: "2.0", method: "notifications/initialized" }, headers)
    return (message: unknown) => post(endpoint, message, headers)
  })

  test("takes a batch only if it is 2025-03-26", () =>
    run(function* () {
      const reply = yield* (yield* open)([request(1, "ping"), request(2, "ping")])
      expect(reply).toMatchObject(
        version === "2025-03-26"
          ? { status: 200, json: [{ id: 1 }, { id: 2 }] }
          : { status: 400, json: { error: { code: -32600 } } }
      )
    }))

  test("gets -32002 for a missing resource", () =>
    run(function* () {
      const reply = yield* (yield* open)(request(1, "resources/read", { uri: "file:///a" }))
      expect(reply.json.error.code).toBe(-32002)
    }))

  if (version === "2025-11-25") return

  test("gets no priming event", () =>
    run(function* () {
      const reply = yield* (yield* open)(request(1, "tools/call", { ...tool, _meta: { progressToken: 1 } }))
      expect(reply.text.match(/^data:.*$/gm)).toEqual([
        expect.stringContaining("progress"),
        expect.stringContaining("result")
      ])
    }))
})
