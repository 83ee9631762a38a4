// RedisSessionStore against a real Redis.
import { createClient } from "@redis/client"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Logger from "effect/Logger"
import * as Scope from "effect/Scope"
import assert from "node:assert/strict"
import { createHash } from "node:crypto"
import { readFileSync } from "node:fs"
import { it } from "node:test"
import { defaultLimits as limits } from "mcp-negotiate"
import { RedisSessionStore } from "../../packages/node/dist/index.js"
import { redis, until } from "./services.mjs"

const run = Effect.runPromise
const fixture = readFileSync(new URL("fixtures/session-1.json", import.meta.url), "utf8").trim()
const { record } = JSON.parse(fixture)
const keyOf = (id) => `mcp-negotiate:session:${createHash("sha256").update(id).digest("hex")}`

const open = async (test, url, options) => {
  const scope = Scope.makeUnsafe()
  test.after(() => run(Scope.close(scope, Exit.void)))
  const logs = []
  const logger = Logger.layer([Logger.make(({ message }) => logs.push(String(message)))])
  const scoped = (effect) => run(Effect.provide(Scope.provide(effect, scope), logger))
  return { ...(await scoped(RedisSessionStore.make(url, options))), scoped, logs }
}

const setUp = async (test, options) => {
  const server = await (await redis(test)).start()
  const raw = await createClient({ url: server.url, socket: { reconnectStrategy: false } })
    .on("error", () => {})
    .connect()
  return { server, raw, store: await open(test, server.url, options) }
}

void it("writes and reads format 1, under a key that does not give the id away", async (test) => {
  const { raw, store } = await setUp(test)
  assert.equal(await run(store.create("secret-id", record, limits)), true)
  assert.equal(await raw.get(keyOf("secret-id")), fixture)
  assert.deepEqual(await run(store.touch("secret-id", limits)), record)
  assert.doesNotMatch(String([await raw.keys("*"), await raw.zRange("mcp-negotiate:sessions", 0, -1)]), /secret-id/)
  await run(store.remove("secret-id"))
  assert.deepEqual(await raw.keys("*"), [])
})

void it("takes a damaged record for no session, and leaves a later format alone", async (test) => {
  const { raw, store } = await setUp(test)
  for (const damaged of ["{", "null", `{"format":1}`, `{"format":1,"record":{"version":7}}`]) {
    await raw.set(keyOf("s"), damaged)
    assert.equal(await run(store.touch("s", limits)), undefined)
  }
  await raw.set(keyOf("s"), `{"format":2}`)
  await assert.rejects(run(store.touch("s", limits)), { _tag: "StoreUnavailable", message: /format 2/ })
  await assert.rejects(run(store.update("s", () => record)), { _tag: "StoreUnavailable" })
  assert.equal(await raw.get(keyOf("s")), `{"format":2}`)
})

void it("restarts the expiry on a touch and not on an update, and leaves nothing behind", async (test) => {
  const { raw, store } = await setUp(test)
  await run(store.create("s", record, { ...limits, sessionIdleMs: 60_000 }))
  await run(store.touch("s", { ...limits, sessionIdleMs: Infinity }))
  const expiry = await raw.pExpireTime(keyOf("s"))
  assert.ok((await raw.pTTL(keyOf("s"))) > 60_000)
  await run(store.update("s", (old) => ({ ...old, warned: true })))
  assert.equal(await raw.pExpireTime(keyOf("s")), expiry)
  await run(store.remove("s"))

  await run(store.create("brief", record, { ...limits, sessionIdleMs: 0.5 }))
  await until(test, async () => (await raw.keys("*")).length === 0)
  await run(store.update("brief", () => record))
  assert.equal(await run(store.touch("brief", limits)), undefined)
  assert.deepEqual(await raw.keys("*"), [])
})

void it("holds the session limit across replicas, and frees a place on removal and on expiry", async (test) => {
  const { server, store } = await setUp(test)
  const stores = [store, await open(test, server.url)]
  const three = { ...limits, sessions: 3 }
  const ids = Array.from({ length: 20 }, (_, n) => `s${n}`)
  const made = await Promise.all(ids.map((id, n) => run(stores[n % 2].create(id, record, three))))
  const [first, second, ...rest] = ids.filter((_, n) => made[n])
  assert.equal(rest.length, 1)
  await run(store.remove(first))
  assert.deepEqual(
    [await run(store.create("x", record, three)), await run(store.create("y", record, three))],
    [true, false]
  )
  await run(store.touch(second, { ...three, sessionIdleMs: 1 }))
  await until(test, () => run(store.create("y", record, three)))
})

void it("loses none of many concurrent updates from two replicas", async (test) => {
  const { server, store } = await setUp(test)
  const stores = [store, await open(test, server.url)]
  await run(store.create("s", { ...record, subscriptions: [] }, limits))
  const uris = Array.from({ length: 60 }, (_, n) => `test://é/${n}`)
  const add = (uri) => (old) => ({ ...old, subscriptions: [...old.subscriptions, uri] })
  await Promise.all(uris.map((uri, n) => run(stores[n % 2].update("s", add(uri)))))
  assert.deepEqual(new Set((await run(store.touch("s", limits))).subscriptions), new Set(uris))
})

void it("broadcasts in order, within one prefix and database, and again after its connection is cut", async (test) => {
  const { server, raw, store } = await setUp(test)
  const strangers = [await open(test, server.url, { prefix: "other:" }), await open(test, `${server.url}/1`)]
  const heard = []
  await store.scoped(store.replicas.receive((text) => Effect.sync(() => heard.push(text))))
  for (const { replicas } of strangers) await run(replicas.broadcast("stray"))
  await Promise.all(["1", "2", "3"].map((text) => run(store.replicas.broadcast(text))))
  await raw.sendCommand(["CLIENT", "KILL", "TYPE", "pubsub"])
  await until(test, async () => store.logs.includes("Redis is available again."))
  await run(store.replicas.broadcast("4"))
  await until(test, async () => heard.includes("4"))
  assert.deepEqual(heard, ["1", "2", "3", "4"])
})

void it("is made while Redis hangs, and fails without waiting until it answers", async (test) => {
  const server = await (await redis(test)).start()
  server.child.kill("SIGSTOP")
  const store = await open(test, server.url, { timeout: 500 })
  assert.match(Effect.runSync(Effect.flip(store.touch("s", limits))).message, /no answer in 500 ms/)
  server.child.kill("SIGCONT")
  await until(test, () => run(store.create("s", record, limits)))
})

void it("takes a password from the URL, and names a wrong one's refusal without repeating it", async (test) => {
  const { url } = await (await redis(test, "--requirepass", "right@1")).start()
  const [right, wrong] = await Promise.all(
    ["right%401", "hunter2"].map((word) => open(test, url.replace("//", `//:${word}@`)))
  )
  assert.equal(await run(right.create("s", record, limits)), true)
  await assert.rejects(run(wrong.touch("s", limits)), { message: "Redis is unavailable: WRONGPASS." })
  assert.deepEqual(wrong.logs, ["Redis is unavailable: WRONGPASS. Legacy requests get 503 until it is back."])
})
