/**
 * A lock between processes that is taken over only from a holder that has died.
 *
 * The lock is a folder with one file in it, named for its holder. It comes into place whole, by a rename that fails
 * while another's is there. To take it over is to delete that one file, so two takers cannot undo each other's lock.
 */
import { hostname, uptime } from "node:os"
import { join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import { files, fs } from "../Builtins.ts"
import { inUse, patiently, unless } from "./Files.ts"

/** A holder touches its file this often, which is all that another machine or container can see of it. */
const beatMs = 1000
const silenceMs = 5000
/** Longer than any holder needs. Past it, the holder is suspended, or its process id now belongs to another program. */
const patienceMs = 10 * 60_000

const machine = (): string => encodeURIComponent(hostname()).slice(0, 100)

const isRunning = (pid: number): boolean => {
  try {
    process.kill(pid, 0)
    // A process that its parent has not waited for still takes signals.
    return process.platform !== "linux" || !/\) [ZX] [^)]*$/.test(fs().readFileSync(`/proc/${pid}/stat`, "utf8"))
  } catch (cause) {
    return (cause as NodeJS.ErrnoException).code === "EPERM"
  }
}

/** A suspended process is silent too, and will go on with its work when it wakes. */
const hasDied = (holder: string, touched: number): boolean => {
  const [pid, , host] = holder.split("@")
  const silence = Date.now() - touched
  const canAsk = host === machine() && Number(pid) !== process.pid && silence < uptime() * 1000
  return Math.abs(silence) > silenceMs && !(canAsk && isRunning(Number(pid)))
}

const release = async (path: string, holder: string | undefined): Promise<void> => {
  if (holder !== undefined) await patiently(() => files().rm(join(path, holder), { force: true }))
  // An empty folder is a free lock, and the next taker deletes it.
  await files()
    .rmdir(path)
    .catch(unless("ENOENT", "ENOTEMPTY", "EEXIST", ...inUse()))
}

const take = async (path: string, holder: string): Promise<boolean> => {
  const draft = `${path}.${crypto.randomUUID()}.tmp`
  try {
    await files().mkdir(draft, { mode: 0o700 })
    await files().writeFile(join(draft, holder), "", { mode: 0o600 })
    return (
      (await files()
        .rename(draft, path)
        .then(() => true, unless("ENOTEMPTY", "EEXIST", "EPERM", ...inUse()))) ?? false
    )
  } finally {
    await patiently(() => files().rm(draft, { force: true, recursive: true }))
  }
}

const isFree = async (path: string): Promise<boolean> => {
  const [holder] = (await files().readdir(path).catch(unless("ENOENT"))) ?? []
  const stats = holder === undefined ? undefined : await files().stat(join(path, holder)).catch(unless("ENOENT"))
  if (stats !== undefined && !hasDied(holder ?? "", stats.mtimeMs)) return false
  await release(path, holder)
  return true
}

/** Runs `work` while holding the lock at `path`, whose parent folder must exist. The signal ends only the wait. */
export const hold = async <A>(path: string, work: () => Promise<A>, signal: AbortSignal): Promise<A> => {
  const holder = [process.pid, crypto.randomUUID(), machine()].join("@")
  const began = performance.now()
  while (!((await patiently(() => isFree(path))) && (await take(path, holder)))) {
    if (performance.now() - began > patienceMs) {
      throw new Error(
        `Another process has held ${path} for ${patienceMs / 60_000} minutes. End it, or delete that folder.`
      )
    }
    await sleep(20 + Math.random() * 60, undefined, { signal })
  }
  const touch = (): void =>
    void files()
      .utimes(join(path, holder), new Date(), new Date())
      .catch(() => {})
  const beat = setInterval(touch, beatMs).unref()
  try {
    return await work()
  } finally {
    clearInterval(beat)
    await release(path, holder)
  }
}
