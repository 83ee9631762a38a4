/** Verdicts in one JSON file, which any number of processes may share. */
import * as Fs from "node:fs/promises"
import { dirname } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import * as Semaphore from "effect/Semaphore"
import { Log, Revision, VerdictStore } from "mcp-negotiate"
import { replace, unless } from "./Files.ts"

const header = { format: "mcp-negotiate/verdicts", version: 1 } as const
const capacity = 1000
/** Several times a full store, so that a larger file need not be read to know that it is not one. */
const largestFile = 1024 * 1024
/** A writer holds the lock for milliseconds. One this old was left by a process that died. */
const staleLockMs = 5000

const Entry = Schema.Struct({
  key: Schema.String,
  version: Schema.declare(Revision.isVersion),
  expires: Schema.Number
})
type Entries = ReadonlyArray<typeof Entry.Type>

const decode = Schema.decodeUnknownOption(
  Schema.fromJsonString(
    Schema.Struct({
      format: Schema.Literal(header.format),
      version: Schema.Literal(header.version),
      entries: Schema.Array(Entry)
    })
  )
)

const encode = (entries: Entries): string => `${JSON.stringify({ ...header, entries }, undefined, 2)}\n`

/** The entries, or none for a file that must be left alone, and what to warn of. */
interface Contents {
  readonly entries?: Entries
  readonly trouble?: string
}

const foreign: Contents = { trouble: "is some other file, so it is left alone. Choose another path, or delete it." }

const interpret = (text: string): Contents => {
  const decoded = decode(text)
  if (Option.isSome(decoded)) return decoded.value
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

const read = async (path: string): Promise<Contents> => {
  const stats = await Fs.stat(path).catch(unless("ENOENT"))
  if (stats === undefined) return { entries: [] }
  if (!stats.isFile() || stats.size > largestFile) return foreign
  return interpret(new TextDecoder().decode(await Fs.readFile(path)))
}

/** Waits on real time, not the Effect clock, because the other writers are other processes. */
const locked = async <A>(lock: string, work: () => Promise<A>): Promise<A> => {
  while (!(await Fs.mkdir(lock).then(() => true, unless("EEXIST")))) {
    const held = await Fs.lstat(lock).catch(unless("ENOENT"))
    if (held !== undefined && Math.abs(Date.now() - held.mtimeMs) > staleLockMs) {
      await Fs.rmdir(lock).catch(unless("ENOENT"))
    } else await sleep(5 + Math.random() * 20)
  }
  return work().finally(() => Fs.rmdir(lock).catch(unless("ENOENT")))
}

const rewrite = async (given: string, change: (entries: Entries) => Entries): Promise<Contents> => {
  // Looked at first, so that not even a lock is put beside a file that is not ours.
  const before = await read(given)
  if (before.entries === undefined) return before
  const path = (await Fs.realpath(given).catch(unless("ENOENT"))) ?? given
  await Fs.mkdir(dirname(path), { recursive: true })
  return locked(`${path}.lock`, async () => {
    const contents = await read(path)
    if (contents.entries !== undefined) await replace(path, encode(change(contents.entries)))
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
