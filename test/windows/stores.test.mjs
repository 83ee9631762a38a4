import assert from "node:assert/strict"
import Fs from "node:fs"
import { syncBuiltinESMExports } from "node:module"
import { join } from "node:path"
import { test } from "node:test"
import * as Effect from "effect/Effect"
import { VerdictStore } from "mcp-negotiate"
import { FileVerdictStore, OAuth } from "mcp-negotiate/node"
import { folder, program, start } from "./Scene.mjs"

const write = async (t, kind, path) => {
  const writers = ["a", "b", "c", "d"].map((name) => start(t, [program("writer"), kind, path, name]))
  await Promise.all(writers.map(({ says }) => says("stderr", /ready/)))
  for (const { child } of writers) child.stdin.end()
  return Promise.all(writers.map(({ ended }) => ended))
}

const quiet = Array(4).fill({ code: 0, stdout: "", stderr: "ready\n" })

void test("four processes keep all of their 100 verdicts", async (t) => {
  const path = join(folder(), "verdicts.json")
  const ends = await write(t, "verdicts", path)
  assert.equal(JSON.parse(Fs.readFileSync(path, "utf8")).entries.length, 100)
  assert.deepEqual([ends, Fs.readdirSync(join(path, ".."))], [quiet, ["verdicts.json"]])
})

void test("four processes keep all of their 100 changes to a login", async (t) => {
  const path = folder()
  const ends = await write(t, "logins", path)
  assert.equal(Fs.readFileSync(join(path, "a.json"), "utf8").trim().split("\n").length, 100)
  assert.deepEqual([ends, Fs.readdirSync(path)], [quiet, ["a.json"]])
})

/** libuv's UV_FS_O_EXLOCK, which shares the file with nobody, as a scanner or a backup may. */
const exclusive = 0x10000000

/** Keeps a file open until the system has refused something because of it. */
const hold = (t, path, flags) => {
  const held = { descriptor: Fs.openSync(path, flags) }
  const close = () => void (held.descriptor &&= Fs.closeSync(held.descriptor))
  for (const name of ["readFile", "rename", "rm", "rmdir", "stat", "realpath"]) {
    const real = Fs.promises[name]
    t.mock.method(Fs.promises, name, (...args) =>
      real(...args).catch((error) => {
        if (["EPERM", "EBUSY", "EACCES"].includes(error.code)) close()
        throw error
      })
    )
  }
  syncBuiltinESMExports()
  t.after(() => (close(), t.mock.restoreAll(), syncBuiltinESMExports()))
  return () => assert.equal(held.descriptor, undefined, "Nothing was refused.")
}

const verdicts = (path, work) =>
  Effect.runPromise(Effect.provide(VerdictStore.VerdictStore.use(work), FileVerdictStore.layer(path)))

for (const [holder, flags] of [
  ["a reader", "r"],
  ["a scanner", exclusive]
]) {
  void test(`a verdict is written once ${holder} lets go of the file`, async (t) => {
    const path = join(folder(), "verdicts.json")
    await verdicts(path, (store) => store.set("a", "2025-11-25", 3_600_000))
    const wasRefused = hold(t, path, flags)
    await verdicts(path, (store) => store.set("a", "2026-07-28", 3_600_000))
    wasRefused()
    assert.equal(await verdicts(path, (store) => store.get("a")), "2026-07-28")
  })
}

for (const [done, [flags, act, expected]] of Object.entries({
  written: ["r", (store) => store.set("a", "new").then(() => store.get("a")), "new"],
  read: [exclusive, (store) => store.get("a"), "old"],
  removed: [exclusive, (store) => store.remove("a").then(() => store.get("a")), undefined]
})) {
  void test(`a login is ${done} once another lets go of the file`, async (t) => {
    const path = folder()
    const store = OAuth.fileStore(path)
    await store.set("a", "old")
    const wasRefused = hold(t, join(path, "a.json"), flags)
    assert.equal(await act(store), expected)
    wasRefused()
  })
}

void test("a login's lock is given up once a scanner lets go of it", async (t) => {
  const path = folder()
  const lock = join(path, "a.lock")
  const scan = async () => hold(t, join(lock, Fs.readdirSync(lock)[0]), exclusive)
  const wasRefused = await OAuth.fileStore(path).lock("a", scan, new AbortController().signal)
  wasRefused()
  assert.deepEqual(Fs.readdirSync(path), [])
})
