import { spawn } from "node:child_process"
import { once } from "node:events"
import * as Fs from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"
import * as TestClock from "effect/testing/TestClock"
import { Client, Server, Transport, VerdictStore } from "mcp-negotiate"
import { FileVerdictStore, HttpListener, NodeHttpTransport } from "mcp-negotiate/node"
import { beforeEach, describe, expect, it } from "vitest"

const fixture = (name: string) => fileURLToPath(new URL(`../fixtures/${name}`, import.meta.url))
const saved = Fs.readFileSync(fixture("verdicts-v1.json"), "utf8")
const { key } = JSON.parse(saved).entries[0]
const [modern, legacy, day] = ["2026-07-28", "2025-11-25", 86_400_000]

let folder: string
let path: string
let warnings: Array<string>
beforeEach(() => {
  folder = Fs.mkdtempSync(join(tmpdir(), "verdicts-"))
  path = join(folder, "verdicts.json")
  warnings = []
  return () => Fs.rmSync(folder, { recursive: true })
})

const logger = Logger.layer([Logger.make(({ message }) => warnings.push(String(message)))])
const contents = () => Fs.readFileSync(path, "utf8")
const keys = () => JSON.parse(contents()).entries.map((entry: { key: string }) => entry.key)

/** One process's use of the store, at a time in milliseconds. */
const use = <A>(work: (store: VerdictStore.VerdictStore) => Effect.Effect<A>, now = 0): Promise<A> =>
  Effect.andThen(TestClock.setTime(now), VerdictStore.VerdictStore.use(work)).pipe(
    Effect.provide(Layer.mergeAll(FileVerdictStore.layer(path), TestClock.layer(), logger)),
    Effect.runPromise
  )
const getThenSet = () => use((store) => Effect.tap(store.get(key), store.set(key, legacy, day)))

describe("the file", () => {
  it("is written as format 1, in folders that did not exist, for its owner alone", async () => {
    path = join(folder, "a", "b", "verdicts.json")
    expect(await getThenSet()).toBeUndefined()
    expect(contents()).toBe(saved)
    expect(Fs.statSync(path).mode & 0o077).toBe(0)
    expect(Fs.readdirSync(join(path, ".."))).toEqual(["verdicts.json"])
    expect(warnings).toEqual([])
  })

  it.each([
    ["as it was written", saved],
    ["after an editor on Windows", `\ufeff${saved.replaceAll("\n", "\r\n")}`]
  ])("gives a verdict until it expires, %s", async (_, text) => {
    Fs.writeFileSync(path, text)
    expect(await use((store) => store.get(key), day - 1)).toBe(legacy)
    expect(await use((store) => store.get(key), day)).toBeUndefined()
    expect(warnings).toEqual([])
  })

  it("drops removed and expired entries, and keeps one that never expires", async () => {
    await use((store) =>
      Effect.all([
        store.set("brief", modern, 1),
        store.set("lasting", modern, Infinity),
        store.set("gone", modern, day)
      ])
    )
    await use((store) => store.remove("gone"), 1)
    expect(keys()).toEqual(["lasting"])
    expect(await use((store) => store.get("lasting"), 1000 * day)).toBe(modern)
  })

  it("keeps the newest 1,000 entries", async () => {
    const entries = Array.from({ length: 1000 }, (_, n) => ({ key: `${n}`, version: modern, expires: day }))
    Fs.writeFileSync(path, JSON.stringify({ ...JSON.parse(saved), entries }))
    await getThenSet()
    expect(keys()).toEqual([...entries.slice(1).map((entry) => entry.key), key])
  })

  it.each([
    ["cut short", saved.slice(0, 100)],
    ["cut short in its first line", saved.slice(0, 12)],
    ["zeroed", "\0".repeat(200)],
    ["holding a bad entry", saved.replace(legacy, "soon")]
  ])("is replaced after one warning when it is %s", async (_, text) => {
    Fs.writeFileSync(path, text)
    expect(await getThenSet()).toBeUndefined()
    expect(await getThenSet()).toBe(legacy)
    expect(warnings).toEqual([expect.stringContaining("is damaged")])
  })

  it.each([
    ["of a later format", saved.replace(`"version": 1`, `"version": 2`), "format version 2"],
    ["a manifest", `{ "name": "mine", "version": 1 }`, "some other file"],
    ["an empty object", "{}", "some other file"],
    ["a note", "Buy milk\n", "some other file"],
    ["too large to be a store", saved + " ".repeat(2 ** 20), "some other file"]
  ])("is left alone, with one warning, when it is %s", async (_, text, warning) => {
    Fs.writeFileSync(path, text)
    expect(await use((store) => Effect.andThen(store.remove(key), store.get(key)))).toBeUndefined()
    expect(warnings).toEqual([expect.stringContaining(warning)])
    await getThenSet()
    expect(contents()).toBe(text)
  })

  it("costs only a warning when it cannot be reached", async () => {
    Fs.writeFileSync(path, "")
    path = join(path, "verdicts.json")
    expect(await getThenSet()).toBeUndefined()
    expect(warnings).toEqual([expect.stringContaining("cannot be used")])
  })

  it("is written through a link, which stays a link", async () => {
    Fs.writeFileSync(join(folder, "real"), "")
    Fs.symlinkSync(join(folder, "real"), path)
    await getThenSet()
    expect(Fs.readFileSync(join(folder, "real"), "utf8")).toBe(saved)
  })
})

describe("several processes", () => {
  it("lose no entry and never show a torn file", async () => {
    Fs.writeFileSync(path, saved)
    const writers = ["a", "b", "c"].map((name) => spawn(process.execPath, [fixture("verdict-writer.mjs"), path, name]))
    await Promise.all(writers.map(({ stdout }) => once(stdout, "data")))
    const exits = Promise.all(writers.map((writer) => once(writer, "exit")))
    for (const { stdin } of writers) stdin.end()
    while (writers.some(({ exitCode }) => exitCode === null)) JSON.parse(await Fs.promises.readFile(path, "utf8"))
    expect((await exits).map(([code]) => code)).toEqual([0, 0, 0])
    expect(new Set(keys()).size).toBe(60)
  })

  it("take over the lock of one that died", async () => {
    Fs.mkdirSync(`${path}.lock`)
    Fs.utimesSync(`${path}.lock`, 0, 0)
    await getThenSet()
    expect(Fs.readdirSync(folder)).toEqual(["verdicts.json"])
    expect(contents()).toBe(saved)
  })
})

describe("under a client", () => {
  it.each([
    ["legacy", "modern"],
    ["modern", "legacy"]
  ] as const)("a %s verdict skips the probe, and is evicted when the server turns %s", (first, second) =>
    Effect.gen(function* () {
      let runs = 0
      const handlers = { "tools/list": () => Effect.sync(() => ({ tools: [], run: ++runs })) }
      const make = (era: "legacy" | "modern") => Server.make({ info: { name: era, version: "1" }, era, handlers })
      const endpoints = { legacy: (yield* make("legacy")).http(), modern: (yield* make("modern")).http() }
      let deployed: "legacy" | "modern" = first
      let probes = 0
      const { url } = yield* HttpListener.listen({
        drain: Effect.void,
        http: () => ({
          limits: endpoints.modern.limits,
          handle: (request, responder) => {
            if (request.headers["mcp-method"] === "server/discover") probes++
            return endpoints[deployed].handle(request, responder)
          }
        })
      })
      const transport = NodeHttpTransport.make(`${url}?key=hunter2`, { headers: { "x-api-key": "hunter2" } })
      const visit = Effect.gen(function* () {
        const client = yield* Client.make()
        const { run } = yield* client.request("tools/list")
        return { run, era: (yield* client.verdict).era, probes }
      }).pipe(Effect.scoped, Effect.provideService(Transport, transport), Effect.provide(FileVerdictStore.layer(path)))

      expect(yield* visit).toEqual({ run: 1, era: first, probes: 1 })
      expect(yield* visit).toEqual({ run: 2, era: first, probes: 1 })
      deployed = second
      expect(yield* visit).toEqual({ run: 3, era: second, probes: 2 })
      expect(yield* visit).toEqual({ run: 4, era: second, probes: 2 })
      expect(JSON.parse(contents()).entries).toMatchObject([{ version: { legacy, modern }[second] }])
      expect(contents()).not.toMatch(/hunter2|127\.0\.0\.1/)
    }).pipe(Effect.scoped, Effect.runPromise)
  )
})
