// Two replicas on one Redis: behind nginx, and addressed one by one where it matters which of them gets a message.
import { Client } from "@modelcontextprotocol/sdk/client/index.js"
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js"
import * as Types from "@modelcontextprotocol/sdk/types.js"
import assert from "node:assert/strict"
import { once } from "node:events"
import { request } from "node:http"
import { it } from "node:test"
import { HttpTransport, Mcp } from "mcp-negotiate"
import { pair } from "./failover.mjs"
import { nginx, redis, replica, until } from "./services.mjs"

const accepted = { action: "accept", content: { name: "Ada" } }
const answers = { "elicitation/create": () => accepted }
const textOf = (result) => result.content[0].text

const cluster = async (test, { down = false } = {}) => {
  const store = await redis(test)
  if (!down) await store.start()
  const [a, b] = await Promise.all(["a", "b"].map((name) => replica(test, name, store.url)))
  return { store, a, b }
}

/** The official client. `heard` waits for its next notification of a kind. */
const official = async (test, url) => {
  const client = new Client({ name: "official", version: "1" }, { capabilities: { elicitation: {} } })
  client.setRequestHandler(Types.ElicitRequestSchema, () => accepted)
  const streaming = Promise.withResolvers()
  const transport = new StreamableHTTPClientTransport(new URL(url), {
    fetch: async (target, init) => {
      const response = await fetch(target, init)
      if (init.method === "GET" && response.ok) streaming.resolve()
      return response
    }
  })
  test.after(() => client.close())
  await client.connect(transport)
  await streaming.promise
  return {
    client,
    transport,
    call: async (name) => textOf(await client.callTool({ name })),
    heard: (schema) => new Promise((resolve) => client.setNotificationHandler(schema, resolve))
  }
}

const ours = async (test, target, mode) => {
  const client = await Mcp.connect(target, { mode, answers })
  test.after(client.close)
  return { client, call: async (name, options) => textOf(await client.request("tools/call", { name }, options)) }
}

/** A transport on which `choose` picks the replica for each request. */
const steered = (choose) => ({
  kind: "exchange",
  name: "http",
  credentials: false,
  exchange: (request) => HttpTransport.make(choose(JSON.parse(request.body ?? "{}"), request).url).exchange(request)
})

const post = (url, message, session) =>
  fetch(url, {
    method: "POST",
    headers: { "content-type": "application/json", ...(session && { "mcp-session-id": session }) },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, ...message })
  })
const initialize = ({ url }) =>
  post(url, {
    method: "initialize",
    params: { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "raw", version: "1" } }
  })
const openSession = async (at) => (await initialize(at)).headers.get("mcp-session-id")
const statusOfPing = async ({ url }, session) => (await post(url, { method: "ping" }, session)).status
const bare = ({ url }, method, session) => fetch(url, { method, headers: { "mcp-session-id": session } })

void it("round robin serves the official client a call, an elicitation and a notification", async (test) => {
  const { a, b } = await cluster(test)
  const { client, call, heard } = await official(test, await nginx(test, [a, b]))
  assert.deepEqual(new Set([await call("where"), await call("where")]), new Set(["a", "b"]))
  // Requests alternate, so each answer lands on the replica that did not ask.
  assert.match(await call("ask"), /^(a Ada a|b Ada b)$/)
  await client.subscribeResource({ uri: "test://a" })
  const publishers = new Set()
  while (publishers.size < 2) {
    const both = [heard(Types.ToolListChangedNotificationSchema), heard(Types.ResourceUpdatedNotificationSchema)]
    publishers.add(await call("publish"))
    assert.equal((await Promise.all(both))[1].params.uri, "test://a")
  }
})

for (const [victim, survivor] of ["ab", "ba"]) {
  void it(`killing replica ${victim} loses no session`, async (test) => {
    const replicas = await cluster(test)
    const { transport, call, heard } = await official(test, await nginx(test, [replicas.a, replicas.b]))
    const { sessionId } = transport
    await replicas[victim].stop()
    assert.deepEqual([await call("where"), await call("where")], [survivor, survivor])
    assert.equal(await call("ask"), `${survivor} Ada ${survivor}`)
    // If the victim held the GET stream, the client takes a moment to open another.
    let notified = false
    void heard(Types.ToolListChangedNotificationSchema).then(() => (notified = true))
    await until(test, () => call("publish").then(() => notified))
    assert.equal(transport.sessionId, sessionId)
  })
}

void it("an answer and a cancellation reach the replica that runs the call", async (test) => {
  const { a, b } = await cluster(test)
  const { call } = await ours(
    test,
    steered(({ method }) => (method === "tools/call" ? a : b)),
    "legacy"
  )
  assert.equal(await call("ask"), "a Ada a")
  const controller = new AbortController()
  const waiting = assert.rejects(call("wait", { signal: controller.signal }), { name: "AbortError" })
  await a.says(/^waiting$/)
  controller.abort()
  await Promise.all([waiting, a.says(/^cancelled$/)])
})

void it("DELETE on one replica ends the session, its call and its stream on the other", async (test) => {
  const { a, b } = await cluster(test)
  const session = await openSession(a)
  const stream = await bare(a, "GET", session)
  const call = post(a.url, { method: "tools/call", params: { name: "wait" } }, session)
  await a.says(/^waiting$/)
  assert.equal((await bare(b, "DELETE", session)).status, 204)
  await Promise.all([a.says(/^cancelled$/), stream.text(), call])
  assert.deepEqual([await statusOfPing(a, session), await statusOfPing(b, session)], [404, 404])
})

void it("a modern call's rounds run on different replicas, and its subscription hears the other", async (test) => {
  const { a, b } = await cluster(test)
  const { client, call } = await ours(
    test,
    steered(({ params }) => (params?.requestState !== undefined || params?.name === "publish" ? b : a))
  )
  assert.equal(await call("ask"), "a Ada b")
  const changes = await client.listen({ toolsListChanged: true })
  assert.equal(await call("publish"), "b")
  assert.equal((await changes.next()).value.method, "notifications/tools/list_changed")
})

for (const { state, fail, recover } of [
  { state: "down", fail: (store) => store.stop("SIGTERM"), recover: (store) => store.start() },
  { state: "hung", fail: (store) => store.child.kill("SIGSTOP"), recover: (store) => store.child.kill("SIGCONT") }
]) {
  void it(`while Redis is ${state}, legacy gets 503 and modern is served; then the session goes on`, async (test) => {
    const { store, a, b } = await cluster(test)
    const { transport, call, heard } = await official(test, a.url)
    const session = transport.sessionId
    await fail(store)
    for (const at of [a, b]) {
      const replies = [initialize(at), bare(at, "GET", session), bare(at, "DELETE", "unknown")]
      const statuses = [
        statusOfPing(at, session),
        statusOfPing(at, "unknown"),
        ...replies.map(async (one) => (await one).status)
      ]
      assert.deepEqual(await Promise.all(statuses), [503, 503, 503, 503, 503])
      const modern = await ours(test, at.url)
      assert.equal(await modern.call("ask"), `${at.name} Ada ${at.name}`)
      assert.equal(await modern.call("publish"), at.name)
    }
    await recover(store)
    await Promise.all([a, b].map(({ says }) => says(/Redis is available again/)))
    assert.equal(await statusOfPing(b, session), 200)
    assert.equal(await call("where"), "a")
    const notified = heard(Types.ToolListChangedNotificationSchema)
    await (await ours(test, b.url)).call("publish")
    await notified
  })
}

void it("replicas that start while Redis is down serve modern clients, and legacy ones once it is up", async (test) => {
  const { store, a, b } = await cluster(test, { down: true })
  assert.equal((await initialize(a)).status, 503)
  assert.equal(await (await ours(test, a.url)).call("where"), "a")
  await store.start()
  await Promise.all([a, b].map(({ says }) => says(/Redis is available again/)))
  assert.equal(await statusOfPing(b, await openSession(a)), 200)
})

for (const mode of ["modern", "legacy"]) {
  void it(`SIGTERM lets a ${mode} call in flight finish, while new ones go to the other replica`, async (test) => {
    const { a, b } = await cluster(test)
    const balanced = { url: await nginx(test, [a, b]) }
    const { client, call } = await ours(
      test,
      steered(({ params }, { method }) => (params?.name === "wait" || method === "GET" ? a : balanced)),
      mode
    )
    await client.listen({ toolsListChanged: true })
    const waiting = call("wait")
    await a.says(/^waiting$/)
    const exited = a.stop("SIGTERM")
    await a.says(/^draining$/)
    assert.deepEqual([await call("where"), await call("where")], ["b", "b"])
    a.child.stdin.write("go\n")
    assert.equal(await waiting, "a")
    assert.deepEqual(await exited, [0, null])
  })
}

void it("a draining replica still gets the answer to its question, through the other", async (test) => {
  const { a, b } = await cluster(test)
  const late = async () => {
    a.child.kill("SIGTERM")
    await a.says(/^draining$/)
    return accepted
  }
  const { call } = await ours(
    test,
    steered(({ method }) => (method === "tools/call" ? a : b)),
    "legacy"
  )
  assert.equal(await call("ask", { answers: { "elicitation/create": late } }), "a Ada a")
  assert.deepEqual(await a.exited, [0, null])
})

for (const [fate, befall] of Object.entries({
  "is demoted": ({ demote }) => demote(),
  "goes silent": ({ old }) => old.child.kill("SIGSTOP")
})) {
  void it(`after a failover in which the old Redis ${fate}, sessions go on and changes flow`, async (test) => {
    const stores = await pair(test)
    const [a, quiet] = await Promise.all(["a", "quiet"].map((name) => replica(test, name, stores.url)))
    const { transport, call, heard } = await official(test, a.url)
    const modern = await ours(test, quiet.url)
    const changes = await modern.client.listen({ toolsListChanged: true })
    await stores.promote()
    stores.rename()
    await befall(stores)
    assert.notEqual(await statusOfPing(a, transport.sessionId), 404)
    await Promise.all([a, quiet].map(({ says }) => says(/Redis is available again/)))

    const notified = heard(Types.ToolListChangedNotificationSchema)
    assert.equal(await modern.call("publish"), "quiet")
    await Promise.all([notified, changes.next()])
    assert.equal(await call("publish"), "a")
    assert.equal((await changes.next()).value.method, "notifications/tools/list_changed")
    assert.equal(await statusOfPing(quiet, transport.sessionId), 200)
  })
}

void it("a subscriber that has stopped reading costs another no change, and a call no cancellation", async (test) => {
  const { a, b } = await cluster(test)
  const session = await openSession(a)
  await (await post(a.url, { method: "resources/subscribe", params: { uri: "test://a" } }, session)).text()
  const stalled = request(a.url, { headers: { "mcp-session-id": session } }).on("error", () => {})
  test.after(() => stalled.destroy())
  assert.equal((await once(stalled.end(), "response"))[0].statusCode, 200)

  const changes = await (await ours(test, a.url)).client.listen({ resourceSubscriptions: ["test://a"] })
  const { call } = await ours(
    test,
    steered(({ method }) => (method === "tools/call" ? a : b)),
    "legacy"
  )
  const controller = new AbortController()
  const waiting = assert.rejects(call("wait", { signal: controller.signal }), { name: "AbortError" })
  await a.says(/^waiting$/)

  const burst = (await ours(test, b.url)).call("burst")
  for (let n = 0; n < 10_000; n++) {
    assert.equal((await changes.next()).value.params.n, n)
    if (n === 1000) controller.abort()
  }
  await Promise.all([burst, waiting, a.says(/^cancelled$/)])
})
