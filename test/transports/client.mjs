// Makes the named calls to excess.mjs, and prints how each ended. Its arguments: a transport, a URL, then methods.
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Stream from "effect/Stream"
import { Client, HttpTransport, Transport, Wrap } from "mcp-negotiate"
import { ChildProcessTransport, NodeHttpTransport } from "mcp-negotiate/node"
import { fileURLToPath } from "node:url"

const [kind, url, ...methods] = process.argv.slice(2)
const excess = fileURLToPath(new URL("excess.mjs", import.meta.url))
const transports = {
  stdio: () => ChildProcessTransport.make(process.execPath, [excess], { grace: 50 }),
  "node:http": () => NodeHttpTransport.make(url),
  fetch: () => HttpTransport.make(url)
}
const outcome = Effect.match({ onSuccess: ({ text }) => text, onFailure: (error) => error.limit ?? error._tag })

let seen = 0
const transport = Wrap.observe(transports[kind](), () => Effect.sync(() => seen++))

const scenarios = {
  uploads: (client) =>
    Effect.suspend(() => client.request("upload", { text: Buffer.alloc(1e6, "x").toString() }, { timeout: 1 })).pipe(
      outcome,
      Effect.replicateEffect(10),
      // Each upload leaves megabytes of garbage. Collecting it makes the peak show what is held.
      Effect.tap(() => Effect.sync(() => globalThis.gc())),
      Effect.replicateEffect(30),
      Effect.map((all) => [...new Set(all.flat())].join())
    ),
  flood: Effect.fnUntraced(function* (client) {
    const notifications = yield* client.notifications
    const call = yield* Effect.forkChild(client.request("flood"))
    // Nothing is read until the traffic has stopped.
    for (let before; before !== seen; yield* Effect.sleep(300)) before = seen
    const count = yield* Stream.runCount(Stream.take(notifications, 300))
    yield* Fiber.join(call)
    return `${count} delivered`
  })
}

const program = Effect.gen(function* () {
  const client = yield* Client.make({ mode: "modern" })
  yield* client.verdict
  const outcomes = yield* Effect.forEach(methods, (it) => scenarios[it]?.(client) ?? outcome(client.request(it)))
  console.log(JSON.stringify({ outcomes, peakMegabytes: process.resourceUsage().maxRSS / 1024 }))
})
await Effect.runPromise(Effect.provideService(Effect.scoped(program), Transport, transport))
