/** The stores on a file system that refuses, as Windows does, while another process has a file open. */
import { readdirSync } from "node:fs"
import { dirname } from "node:path"
import * as Effect from "effect/Effect"
import { VerdictStore } from "mcp-negotiate"
import { FileVerdictStore, OAuth } from "mcp-negotiate/node"
import { beforeEach, expect, test, vi } from "vitest"
import { patiently } from "../../src/stores/Files.ts"
import { scratchFile } from "../cli/Bin.ts"
import { pretend } from "../Platform.ts"

const refusals = vi.hoisted(() => ({ call: "", of: /./, codes: [] as Array<string> }))

vi.mock("../../src/Builtins.ts", async (original) => {
  const builtins = await original<{ files: () => Record<string, (...args: Array<unknown>) => Promise<unknown>> }>()
  const real = builtins.files()
  const refusing =
    (call: string) =>
    async (path: string, ...rest: Array<unknown>) => {
      const code = call === refusals.call && refusals.of.test(path) ? refusals.codes.shift() : undefined
      if (code !== undefined) throw Object.assign(new Error(code), { code })
      return real[call](path, ...rest)
    }
  const calls = ["mkdir", "readdir", "readFile", "realpath", "rename", "rm", "rmdir", "stat"]
  const files = { ...real, ...Object.fromEntries(calls.map((call) => [call, refusing(call)])) }
  return { ...builtins, files: () => files }
})

const refuse = (call: string, of: RegExp) => Object.assign(refusals, { call, of, codes: ["EPERM", "EBUSY", "EACCES"] })
beforeEach(() => void (refusals.codes = []))

test.each([
  ["stat", /file$/],
  ["readFile", /file$/],
  ["realpath", /file$/],
  ["mkdir", /lock$/],
  ["rename", /tmp$/],
  ["rmdir", /lock$/]
])("on Windows, a verdict outlasts refusals of %s", async (call, of) => {
  const path = scratchFile()
  pretend("win32")
  const writing = VerdictStore.VerdictStore.use(
    Effect.fnUntraced(function* (store) {
      yield* store.set("a", "2025-11-25", 3_600_000)
      refuse(call, of)
      yield* store.set("a", "2026-07-28", 3_600_000)
      return yield* store.get("a")
    })
  )
  const kept = await Effect.runPromise(Effect.provide(writing, FileVerdictStore.layer(path)))
  expect([kept, refusals.codes, readdirSync(dirname(path))]).toEqual(["2026-07-28", [], ["file"]])
})

test.each([
  ["readdir", /lock$/],
  ["rename", /lock.*tmp$/],
  ["rename", /json.*tmp$/],
  ["readFile", /json$/],
  ["rm", /json$/],
  ["rm", /@/]
])("on Windows, a login outlasts refusals of %s for %s", async (call, of) => {
  const folder = scratchFile()
  const store = OAuth.fileStore(folder)
  pretend("win32")
  refuse(call, of)
  await store.lock("a", () => store.set("a", "tokens"), new AbortController().signal)
  expect(await store.get("a")).toBe("tokens")
  await store.remove("a")
  expect([refusals.codes, readdirSync(folder)]).toEqual([[], []])
})

test("a refusal that lasts is reported, and at once on other systems", async () => {
  const act = vi.fn(() => Promise.reject(Object.assign(new Error("No."), { code: "EACCES" })))
  pretend("linux")
  await expect(patiently(act)).rejects.toThrow("No.")
  expect(act).toHaveBeenCalledOnce()
  pretend("win32")
  await expect(patiently(act, 1)).rejects.toThrow("No.")
})
