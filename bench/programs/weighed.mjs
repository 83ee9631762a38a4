// The demo server on HTTP. Asked to measure, it sends back the bytes of its heap after a full collection.
// Usage: node --expose-gc weighed.mjs PORT LIMITS-AS-JSON
import * as Effect from "effect/Effect"
// By their paths, so that they share their classes with the demo's tools.
import { Server } from "../../packages/core/dist/index.js"
import { options } from "../../packages/node/dist/cli/DemoTools.js"
import { HttpListener } from "../../packages/node/dist/index.js"

const [port, limits] = process.argv.slice(2)

process.on("message", () => {
  globalThis.gc()
  globalThis.gc()
  process.send(process.memoryUsage().heapUsed)
})

await Server.make({ ...options, limits: JSON.parse(limits) }).pipe(
  Effect.flatMap((server) => HttpListener.listen(server, { port: Number(port) })),
  Effect.andThen(Effect.never),
  Effect.scoped,
  Effect.runPromise
)
