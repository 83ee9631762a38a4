// RedisSessionStore against a real Redis.
import { createClient } from "@redis/client"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Latch from "effect/Latch"
import * as Logger from "effect/Logger"
import * as Scope from "effect/Scope"
import assert from "node:assert/strict"
import { createHash } from "node:crypto"
import { readFileSync } from "node:fs"
import { it } from "node:test"
import { defaultLimits as limits } from "mcp-negotiate"
import { RedisSessionStore } from "../../packages/node/dist/index.js"
import { pair } from "./failover.mjs"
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

const back = (test, { logs }) => until(test, async () => logs.includes("Redis is available again."))
const readOnly =
  "Redis is unavailable: READONLY. Legacy requests get 503 until it is back. Messages between replicas are lost meanwhile."

void it("stays down while the name leads to the demoted Redis, and sends no refused write again", async (test) => {
  const { url, promote, demote, rename, dialled } = await pair(test)
  const store = await open(test, url)
  await run(store.create("kept", record, limits))
  await promote()
  await demote()
  await assert.rejects(run(store.create("refused", record, limits)), { message: "Redis is unavailable: READONLY." })
  await dialled()
  await dialled()
  await assert.rejects(run(store.replicas.broadcast("unheard")), { message: "Redis is unavailable: READONLY." })
  rename()
  await back(test, store)
  assert.deepEqual(await run(store.touch("kept", limits)), record)
  assert.equal(await run(store.touch("refused", limits)), undefined)
  assert.deepEqual(store.logs, [readOnly, "Redis is available again."])
})

for (const [may, rules] of Object.entries({
  "run no admin command": ["~mcp-negotiate:*", "+@all", "-@admin", "-@dangerous", "-role", "-info", "-hello"],
  "only publish and subscribe": ["+publish", "+subscribe", "+ping"]
})) {
  void it(`a user who may ${may} follows a failover, whether it publishes or only listens`, async (test) => {
    const { url, next, promote, demote, rename } = await pair(test, "--user", "app", "on", ">word", "&*", ...rules)
    const [speaker, listener] = await Promise.all([1, 2].map(() => open(test, url.replace("//", "//app:word@"))))
    const heard = []
    await listener.scoped(listener.replicas.receive((text) => Effect.sync(() => heard.push(text))))
    await run(speaker.replicas.broadcast("before"))
    await promote()
    rename()
    await demote()
    await Promise.all([back(test, speaker), back(test, listener)])
    assert.equal((await next.send("PUBSUB", "NUMSUB", "mcp-negotiate:signals:0"))[1], 2)
    await run(speaker.replicas.broadcast("after"))
    await until(test, async () => heard.includes("after"))
    assert.deepEqual(heard, ["before", "after"])
    assert.deepEqual(listener.logs, [readOnly, "Redis is available again."])
  })
}

void it("uses a Redis replica that takes writes, and a primary that refuses them for now", async (test) => {
  const { old, next } = await pair(test, "--replica-read-only", "no")
  assert.equal(await run((await open(test, next.url)).create("s", record, limits)), true)
  await old.send("CONFIG", "SET", "min-replicas-to-write", "2")
  await run((await open(test, old.url)).replicas.broadcast("heard"))
})

/** A receiver that takes nothing until `go` opens. `heard` has the number that starts each text. */
const heldBack = async (store) => {
  const [go, heard] = [Latch.makeUnsafe(), []]
  await store.scoped(store.replicas.receive((text) => go.whenOpen(Effect.sync(() => heard.push(parseInt(text))))))
  return { go, heard }
}
const upTo = (length) => Array.from({ length }, (_, n) => n)

// 16 kB take 22,000 bytes once they are sealed.
for (const size of [10, 22_000]) {
  void it(`keeps a burst of 10,000 messages of ${size} bytes for a receiver that is behind`, async (test) => {
    const { store } = await setUp(test)
    const { go, heard } = await heldBack(store)
    for (const n of upTo(10_000)) await run(store.replicas.broadcast(String(n).padEnd(size)))
    go.openUnsafe()
    await until(test, async () => heard.at(-1) === 9999 || store.logs.length > 0)
    assert.deepEqual(store.logs, [])
    assert.deepEqual(heard, upTo(10_000))
  })
}

void it("drops what is past 256 MiB, logs how many while its receiver is stuck, and then goes on", async (test) => {
  const { store } = await setUp(test)
  const { go, heard } = await heldBack(store)
  const publish = (n) => run(store.replicas.broadcast(String(n).padEnd(2 ** 20)))
  for (const n of upTo(300)) await publish(n)
  await until(test, async () => store.logs.reduce((sum, line) => sum + parseInt(line), 0) === 300 - 256)
  assert.match(store.logs[0], /^\d+ messages from other replicas were dropped: 256 MiB were waiting\.$/)
  go.openUnsafe()
  await until(test, async () => heard.length === 256)
  await publish(300)
  await until(test, async () => heard.includes(300))
  assert.deepEqual(heard, [...upTo(256), 300])
})
