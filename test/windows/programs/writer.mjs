// Writes 25 times to a store that others share. It starts when its stdin ends, so that several copies start together.
import { text } from "node:stream/consumers"
import * as Effect from "effect/Effect"
import { VerdictStore } from "mcp-negotiate"
import { FileVerdictStore, OAuth } from "mcp-negotiate/node"

const [kind, path, name] = process.argv.slice(2)

const writes = {
  verdicts: (key) =>
    VerdictStore.VerdictStore.use((store) =>
      Effect.andThen(store.get(key), store.set(key, "2026-07-28", 3_600_000))
    ).pipe(Effect.provide(FileVerdictStore.layer(path)), Effect.runPromise),
  logins: async (key) => {
    const store = OAuth.fileStore(path)
    const add = async () => store.set("a", `${(await store.get("a")) ?? ""}${key}\n`)
    await store.get("a")
    await store.lock("a", add, new AbortController().signal)
  }
}

console.error("ready")
await text(process.stdin)
for (let count = 0; count < 25; count++) await writes[kind](`${name}-${count}`)
