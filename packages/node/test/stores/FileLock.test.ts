import { spawn } from "node:child_process"
import { once } from "node:events"
import { existsSync, mkdirSync, readdirSync, utimesSync, writeFileSync } from "node:fs"
import { hostname } from "node:os"
import { dirname, join } from "node:path"
import { setImmediate as turn } from "node:timers/promises"
import { expect, onTestFinished, test, vi } from "vitest"
import * as FileLock from "../../src/stores/FileLock.ts"
import { scratchFile } from "../cli/Bin.ts"

const never = new AbortController().signal

/** Another process takes the lock, is suspended, and was last heard from ten seconds ago. */
const silentHolder = async (path) => {
  const source = `
    import { hold } from ${JSON.stringify(new URL("../../dist/stores/FileLock.js", import.meta.url))}
    const forever = () => new Promise(() => process.stdin.resume())
    await hold(process.argv[1], () => (console.log("held"), forever()), new AbortController().signal)`
  const child = spawn(process.execPath, ["--input-type=module", "-e", source, path])
  onTestFinished(() => void child.kill("SIGKILL"))
  await once(child.stdout, "data")
  child.kill("SIGSTOP")
  const then = new Date(Date.now() - 10_000)
  utimesSync(join(path, readdirSync(path)[0]), then, then)
  return child
}

const contend = async (path) => {
  let [inside, most] = [0, 0]
  const work = async () => {
    most = Math.max(most, ++inside)
    for (let step = 0; step < 20; step++) await turn()
    inside--
  }
  await Promise.all(Array.from({ length: 12 }, () => FileLock.hold(path, work, never)))
  return most
}

test("holders take turns, and leave nothing behind even if their work fails", async () => {
  const path = scratchFile()
  await expect(FileLock.hold(path, () => Promise.reject(new Error("No.")), never)).rejects.toThrow("No.")
  expect([await contend(path), readdirSync(dirname(path))]).toEqual([1, []])
})

test("a holder that is silent but alive keeps its lock", async () => {
  const path = scratchFile()
  const { pid } = await silentHolder(path)
  const [stop, work, kill] = [new AbortController(), vi.fn(), process.kill.bind(process)]
  let asked = 0
  const spy = vi.spyOn(process, "kill").mockImplementation((...args) => {
    if (args[0] === pid && ++asked === 3) stop.abort()
    return kill(...args)
  })
  onTestFinished(() => spy.mockRestore())
  await expect(FileLock.hold(path, work, stop.signal)).rejects.toThrow(/abort/)
  expect([work.mock.calls, existsSync(path)]).toEqual([[], true])
})

test("a dead holder's lock is taken over by one at a time", async () => {
  const path = scratchFile()
  const child = await silentHolder(path)
  child.kill("SIGKILL")
  await once(child, "exit")
  expect(await contend(path)).toBe(1)
})

test.runIf(process.platform === "linux")("so is that of one whose parent has not waited for it", async () => {
  const path = scratchFile()
  // The shell gives way to a program that never waits, and the child ends when we close its input.
  const parent = spawn("sh", ["-c", "cat <&3 >/dev/null & echo $!; exec sleep 1000"], {
    stdio: ["ignore", "pipe", "ignore", "pipe"]
  })
  onTestFinished(() => void parent.kill())
  const [pid] = await once(parent.stdout, "data")
  const file = join(path, `${Number(pid)}@holder@${encodeURIComponent(hostname())}`)
  mkdirSync(path)
  writeFileSync(file, "")
  utimesSync(file, new Date(), new Date(Date.now() - 6000))
  parent.stdio[3].destroy()
  expect(await contend(path)).toBe(1)
})
