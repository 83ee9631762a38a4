/** Verdicts in one JSON file, which any number of processes may share. */
import { dirname } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Semaphore from "effect/Semaphore"
import { Log, Revision, VerdictStore } from "mcp-negotiate"
import { files } from "../Builtins.ts"
import { fieldsOf, objectIn } from "../Json.ts"
import { patiently, replace, unless } from "./Files.ts"

const header = { format: "mcp-negotiate/verdicts", version: 1 } as const
const capacity = 1000
/** Several times a full store, so that a larger file need not be read to know that it is not one. */
const largestFile = 1024 * 1024
/** A writer holds the lock for milliseconds. One this old was left by a process that died. */
const staleLockMs = 5000
/** How long a file that is in use is waited for. A writer waits while it holds the lock, which must not go stale. */
const patienceMs = 2000

interface Entry {
  readonly key: string
  readonly version: string
  readonly expires: number
}
type Entries = ReadonlyArray<Entry>

const isEntry = (value: unknown): value is Entry => {
  const { key, version, expires } = fieldsOf(value)
  return typeof key === "string" && Revision.isVersion(version) && typeof expires === "number"
}

const decode = (text: string): Entries | undefined => {
  const { format, version, entries } = objectIn(text) ?? {}
  const isOurs = format === header.format && version === header.version
  return isOurs && Array.isArray(entries) && entries.every(isEntry) ? entries : undefined
}

const encode = (entries: Entries): string => `${JSON.stringify({ ...header, entries }, undefined, 2)}\n`

/** The entries, or none for a file that must be left alone, and what to warn of. */
interface Contents {
  readonly entries?: Entries
  readonly trouble?: string
}

const foreign: Contents = { trouble: "is some other file, so it is left alone. Choose another path, or delete it." }

const interpret = (text: string): Contents => {
  const entries = decode(text)
  if (entries !== undefined) return { entries }
  // A power cut can leave a file as zeros.
  const bare = text.replaceAll(/\s/g, "").replaceAll("\0", "")
  if (text.trim() === "") return { entries: [] }
  const opening = `{"format":"${header.format}","version":`
  if (!bare.startsWith(opening) && !opening.startsWith(bare)) return foreign
  const version = Number.parseInt(bare.slice(opening.length))
  return version > header.version
    ? { trouble: `has format version ${version}, from a later release, so it is left alone.` }
    : { entries: [], trouble: "is damaged, so its verdicts are forgotten." }
}

const briefly = <A>(act: () => Promise<A>): Promise<A> => patiently(act, patienceMs)

const read = (path: string): Promise<Contents> =>
  briefly(async () => {
    const stats = await files().stat(path).catch(unless("ENOENT"))
    if (stats === undefined) return { entries: [] }
    if (!stats.isFile() || stats.size > largestFile) return foreign
    return interpret(new TextDecoder().decode(await files().readFile(path)))
  })

/**
 * Waits on real time, not the Effect clock, because the other writers are other processes. Some may be of an earlier
 * release, so this cannot be `FileLock`: it would take their empty folder for free, and they could not delete its full one.
 */
const locked = async <A>(lock: string, work: () => Promise<A>): Promise<A> => {
  const release = (): Promise<void> => briefly(() => files().rmdir(lock)).catch(unless("ENOENT"))
  while (!(await briefly(() => files().mkdir(lock)).then(() => true, unless("EEXIST")))) {
    // One step, so that a lock that was in use is looked at again before it is deleted.
    await briefly(async () => {
      const { mtimeMs } = await files().lstat(lock)
      await (Math.abs(Date.now() - mtimeMs) > staleLockMs ? files().rmdir(lock) : sleep(5 + Math.random() * 20))
    }).catch(unless("ENOENT"))
  }
  return work().finally(release)
}

const rewrite = async (given: string, change: (entries: Entries) => Entries): Promise<Contents> => {
  // Looked at first, so that not even a lock is put beside a file that is not ours.
  const before = await read(given)
  if (before.entries === undefined) return before
  const path = (await briefly(() => files().realpath(given)).catch(unless("ENOENT"))) ?? given
  await files().mkdir(dirname(path), { recursive: true })
  return locked(`${path}.lock`, async () => {
    const contents = await read(path)
    if (contents.entries !== undefined) await replace(path, encode(change(contents.entries)), { patienceMs })
    return contents
  })
}

/** A store in the file at `path`, of the newest 1,000 verdicts. Any trouble with it costs a probe and a warning. */
export const layer = (path: string): Layer.Layer<VerdictStore.VerdictStore> =>
  Layer.sync(VerdictStore.VerdictStore, () => {
    const writer = Semaphore.makeUnsafe(1)
    let warned: string | undefined

    const attempt = Effect.fnUntraced(function* (work: (now: number) => Promise<Contents>) {
      const now = yield* Clock.currentTimeMillis
      const { entries = [], trouble } = yield* Effect.promise(() =>
        work(now).catch((cause: NodeJS.ErrnoException): Contents => ({
          trouble: `cannot be used (${cause.code ?? cause.message}).`
        }))
      )
      if (trouble !== undefined && trouble !== warned) yield* Log.warning(`The verdict cache ${path} ${trouble}`)
      warned = trouble
      return entries.filter(({ expires }) => now < expires)
    })

    const put = (key: string, fresh: (now: number) => Entries): Effect.Effect<void> =>
      attempt((now) =>
        rewrite(path, (entries) =>
          [...entries.filter((entry) => entry.key !== key && now < entry.expires), ...fresh(now)].slice(-capacity)
        )
      ).pipe(Effect.asVoid, Effect.uninterruptible, writer.withPermits(1))

    return {
      get: (key) =>
        Effect.map(
          attempt(() => read(path)),
          (entries) => entries.find((entry) => entry.key === key)?.version
        ),
      // JSON has no Infinity.
      set: (key, version, ttlMs) =>
        put(key, (now) => [{ key, version, expires: Math.min(now + ttlMs, Number.MAX_SAFE_INTEGER) }]),
      remove: (key) => put(key, () => [])
    }
  })
