import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { Client, type JsonObject, LimitExceeded, Mcp, MessagePortTransport, Server } from "mcp-negotiate"
import { describe, expect, it, onTestFinished } from "vitest"
import * as Pair from "../Pair.ts"

const { info, question, accepted } = Pair

const connect = async (handlers: Mcp.ServerOptions["handlers"], options?: Mcp.ClientOptions) => {
  const server = Mcp.server({ info, handlers })
  const { port1, port2 } = new MessageChannel()
  void server.serve(MessagePortTransport.make(port1))
  const client = await Mcp.connect(MessagePortTransport.make(port2), options)
  onTestFinished(() => client.close().then(server.close))
  return client
}

const all = async <A>(items: AsyncIterable<A>, into: Array<A> = []) => {
  for await (const item of items) into.push(item)
  return into
}

/** A list with one item on each page, whose pages give these cursors in turn. */
const paging = (cursors: ReadonlyArray<unknown>, member = "tools") => {
  const asked: Array<unknown> = []
  const handler = ({ cursor }: { cursor?: unknown }) => {
    const at = asked.push(cursor) - 1
    return { [member]: [{ name: `item-${at}` }], nextCursor: cursors[at] }
  }
  return { asked, handler }
}

describe.each(["modern", "legacy"])("a %s list", (mode) => {
  it.for([
    ["tools", "tools"],
    ["prompts", "prompts"],
    ["resources", "resources"],
    ["resources/templates", "resourceTemplates"]
  ] as const)("of %s has the items of every page", async ([kind, member]) => {
    const { handler } = paging(["b"], member)
    const client = await connect({ [`${kind}/list`]: handler }, { mode })
    expect(await all(client.list(kind))).toEqual([{ name: "item-0" }, { name: "item-1" }])
  })

  it("sends back any cursor as it came, and ends only at a missing or null one", async () => {
    const { asked, handler } = paging(["", "", "same", "same", 0, null, "never"])
    const client = await connect({ "tools/list": handler }, { mode })
    expect(await all(client.list("tools"))).toHaveLength(6)
    expect(asked).toEqual([undefined, "", "", "same", "same", 0])
  })

  it("goes on past a page that is empty or null", async () => {
    const pages = [{ tools: [], nextCursor: "b" }, { tools: null, nextCursor: "c" }, { tools: [{ name: "last" }] }]
    const client = await connect({ "tools/list": () => pages.shift()! }, { mode })
    expect(await all(client.list("tools"))).toEqual([{ name: "last" }])
  })
})

describe("a list", () => {
  it("may have 10,000 pages and no more", async () => {
    const cursors = Array.from({ length: 9_999 }, () => "next")
    const [whole, endless] = [paging(cursors), paging([...cursors, "next"], "prompts")]
    const client = await connect({ "tools/list": whole.handler, "prompts/list": endless.handler })
    expect(await all(client.list("tools"))).toHaveLength(10_000)
    const failure = await all(client.list("prompts")).catch((error: unknown) => error)
    expect(failure).toBeInstanceOf(LimitExceeded)
    expect(failure).toMatchObject({ limit: "maxPages", message: expect.stringContaining("limit of 10000") })
    expect(endless.asked).toHaveLength(10_000)
  })

  it("asks for no page that is not wanted, and starts afresh in each loop", async () => {
    const { asked, handler } = paging(["b", "b"])
    const tools = (await connect({ "tools/list": handler })).list("tools")
    expect(asked).toEqual([])
    for await (const _ of tools) break
    for await (const _ of tools) break
    expect(asked).toEqual([undefined, undefined])
  })

  it("fails, rather than end early, when it is aborted or its client is closed", async () => {
    const client = await connect({ "tools/list": () => ({ tools: [{ name: "a" }, { name: "b" }], nextCursor: "" }) })
    const stopping = async (stop: () => unknown, signal?: AbortSignal) => {
      for await (const _ of client.list("tools", { signal })) await stop()
    }
    const controller = new AbortController()
    await expect(stopping(() => controller.abort("enough"), controller.signal)).rejects.toBe("enough")
    await expect(stopping(client.close)).rejects.toMatchObject({ _tag: "ConnectionFailed" })
  })

  it("names the lists that there are", async () => {
    const client = await connect({})
    await expect(all(client.list("tools/list" as never))).rejects.toThrow(/The lists are tools, prompts/)
  })

  it.for(Pair.links)("is a stream that gives what it read before its limit: $era on $link", (link) =>
    Pair.run(function* () {
      const { handler } = paging(["b", "c", "d"])
      const { client } = yield* Pair.connect(link, {
        handlers: { "tools/list": (params) => Effect.succeed(handler(params)) }
      })
      const seen: Array<string> = []
      const reading = Stream.runForEach(client.list("tools", { maxPages: 2 }), ({ name }) =>
        Effect.sync(() => seen.push(name))
      )
      expect(yield* Effect.flip(reading)).toMatchObject({ _tag: "LimitExceeded", limit: "maxPages" })
      expect(seen).toEqual(["item-0", "item-1"])
    })
  )
})

describe("a typed call", () => {
  const giving = (result: JsonObject) => connect({ "*": () => result }, { mode: "legacy" })

  it("keeps members and kinds of content that it does not know", async () => {
    const result = { content: [{ type: "hologram", depth: null }], structuredContent: { a: null }, extra: null }
    expect(await (await giving(result)).call("tools/call", { name: "t" })).toEqual(result)
  })

  it("leaves out a null that the types say is absent, where request keeps it", async () => {
    const client = await giving({ tools: [{ name: "t", description: null, inputSchema: { type: "object" } }] })
    expect(await client.call("tools/list")).toEqual({ tools: [{ name: "t", inputSchema: { type: "object" } }] })
    expect(await client.request("tools/list")).toMatchObject({ tools: [{ description: null }] })
  })

  it("gives empty content for a tool that sent none", async () => {
    const client = await giving({ structuredContent: { a: 1 } })
    expect(await client.call("tools/call", { name: "t" })).toEqual({ content: [], structuredContent: { a: 1 } })
  })

  it.for([
    ["tools/call", { content: "text" }, `"content" must be a list`],
    ["tools/list", {}, `"tools" must be a list`],
    ["prompts/get", { messages: [null] }, `"messages[]" must be an object`],
    ["resources/read", { contents: {} }, `"contents" must be a list`],
    ["completion/complete", { completion: { values: [1] } }, `"completion.values[]" must be a string`]
  ] as const)("of %s says what is wrong with a result, and that it ran", async ([method, result, fault]) => {
    await expect((await giving(result)).call(method as string, {})).rejects.toMatchObject({
      _tag: "ProtocolViolation",
      message: expect.stringContaining(`The server ran ${method}, but its result is not valid: ${fault}.`)
    })
  })

  it.for(["acme/plan", "constructor"])("passes on the result of %s, which is no standard method", async (method) => {
    expect(await (await giving({ content: "text" })).call(method)).toEqual({ content: "text" })
  })
})

describe("typed handlers", () => {
  const methods = ["tools/list", "tools/call", "prompts/get", "resources/read", "completion/complete"]
  const echoing = () => {
    const got: Array<unknown> = []
    const handlers = Object.fromEntries(methods.map((method) => [method, (params) => (got.push(params), {})]))
    return connect(Mcp.handlers(handlers), { mode: "legacy" }).then((client) => ({ client, got }))
  }
  const argument = { name: "a", value: "" }

  it.for([
    ["tools/list", { cursor: 2 }, `"cursor" must be a string`],
    ["tools/call", undefined, `"name" must be a string`],
    ["tools/call", { name: "t", arguments: "{}" }, `"arguments" must be an object`],
    ["tools/call", { name: "t", arguments: [1] }, `"arguments" must be an object`],
    ["prompts/get", { name: "p", arguments: { "da\nys": 2 } }, String.raw`"arguments.da\nys" must be a string`],
    ["resources/read", { uri: ["file:///a"] }, `"uri" must be a string`],
    [
      "completion/complete",
      { ref: { type: "toString" }, argument },
      `"ref.type" must be "ref/prompt" or "ref/resource"`
    ],
    ["completion/complete", { ref: { type: "ref/resource" }, argument }, `"ref.uri" must be a string`]
  ] as const)("of %s never get %j", async ([method, params, fault]) => {
    const { client, got } = await echoing()
    await expect(client.request(method, params)).rejects.toMatchObject({
      code: -32602,
      message: `Invalid params of ${method}: ${fault}.`
    })
    expect(got).toEqual([])
  })

  it("get null as absent and [] as an empty object, and all else as it came", async () => {
    const { client, got } = await echoing()
    const whole = { name: "t", arguments: { nothing: null, none: [] }, task: null }
    for (const params of [{ name: "t", arguments: null }, { name: "t", arguments: [] }, whole]) {
      await client.request("tools/call", params)
    }
    await client.request("prompts/get", { name: "p", arguments: { tone: null, topic: "rain" } })
    expect(got).toStrictEqual([
      { name: "t" },
      { name: "t", arguments: {} },
      whole,
      { name: "p", arguments: { topic: "rain" } }
    ])
  })

  it("get a prompt's arguments without their nulls, however many there are", async () => {
    const { client, got } = await echoing()
    const nulls = Object.fromEntries(Array.from({ length: 100_000 }, (_, at) => [`a${at}`, null]))
    await client.request("prompts/get", { name: "p", arguments: { ...nulls, topic: "rain" } })
    expect(got).toStrictEqual([{ name: "p", arguments: { topic: "rain" } }])
  })

  it("may be the methods of a class", async () => {
    class Library {
      readonly #prompts = [{ name: "essay" }]
      "prompts/list"() {
        return { prompts: this.#prompts }
      }
    }
    expect(await all((await connect(Mcp.handlers(new Library()))).list("prompts"))).toEqual([{ name: "essay" }])
  })

  it("declare no capability for a handler that is undefined", async () => {
    const client = await connect(Mcp.handlers({ "tools/list": () => ({ tools: [] }), "prompts/list": undefined }))
    const { capabilities } = await client.discover()
    expect(capabilities).toHaveProperty("tools")
    expect(capabilities).not.toHaveProperty("prompts")
  })
})

describe.each(["modern", "legacy"])("typed answers to a %s server", (mode) => {
  const asking = (asked: Server.Question, answer = {}) =>
    connect(
      Mcp.handlers({
        "tools/call": async (_, { ask }) => ({ content: [], structuredContent: await ask({ asked }) })
      }),
      { mode, answers: Mcp.answers({ "elicitation/create": async () => ({ action: "decline", ...answer }) }) }
    ).then((client) => client.call("tools/call", { name: "t" }))

  it("answer a question", async () => {
    expect((await asking(question)).structuredContent).toEqual({ asked: { action: "decline" } })
  })

  it("reach the handler with no content where they had null", async () => {
    expect((await asking(question, { content: null })).structuredContent).toEqual({ asked: { action: "decline" } })
  })

  it("refuse a form that has no message", async () => {
    const params = { ...question.params, message: undefined }
    await expect(asking({ ...question, params })).rejects.toThrow(`"message" must be a string`)
  })
})

it.for(Pair.links)("effects are typed and checked alike: $era on $link", (link) =>
  Pair.run(function* () {
    const handlers = Server.handlers({
      "tools/call": ({ name }, context) =>
        Effect.map(context.ask({ question }), (answers) => ({
          content: [{ type: "text", text: `${name} ${JSON.stringify(answers.question)}` }]
        }))
    })
    const answers = Client.answers({ "elicitation/create": () => Effect.succeed(accepted) })
    const { client } = yield* Pair.connect(link, { handlers }, { answers })
    const { content } = yield* client.call("tools/call", { name: "t" })
    expect(content).toEqual([{ type: "text", text: `t ${JSON.stringify(accepted)}` }])
    const refusal = yield* Effect.flip(client.request("tools/call", { name: "t", arguments: 1 }))
    expect(refusal).toMatchObject({ code: -32602 })
  })
)
