// Echoes one message of each size through a server process. Time is linear when the cost of a megabyte stays level.
import * as Effect from "effect/Effect"
import { Client, HttpTransport, Transport } from "mcp-negotiate"
import { ChildProcessTransport, NodeHttpTransport } from "mcp-negotiate/node"
import { spawn } from "node:child_process"
import { once } from "node:events"
import { fileURLToPath } from "node:url"

const megabytes = [1.25, 2.5, 5, 10]
const rounds = 5
// Quadratic time would make a megabyte of the largest message eight times dearer than one of the smallest.
const tolerated = 2

const program = fileURLToPath(new URL("../test/transports/server.mjs", import.meta.url))
const server = spawn(process.execPath, [program, "http"], { stdio: ["ignore", "pipe", "inherit"] })
process.on("exit", () => server.kill())
const url = String(await once(server.stdout, "data")).trim()

// Asking for progress makes the reply an event stream.
const streamed = { onProgress: () => Effect.void }
const paths = {
  stdio: [ChildProcessTransport.make(process.execPath, [program])],
  "JSON, node:http": [NodeHttpTransport.make(url)],
  "JSON, fetch": [HttpTransport.make(url)],
  "SSE, node:http": [NodeHttpTransport.make(url), streamed],
  "SSE, fetch": [HttpTransport.make(url), streamed],
  "HTTP+SSE": [NodeHttpTransport.make(url).fallback]
}

const measure = Effect.fnUntraced(function* (transport, options) {
  const client = yield* Effect.provideService(Client.make({}), Transport, transport)
  const best = megabytes.map(() => Infinity)
  for (let round = 0; round < rounds; round++) {
    for (const [index, size] of megabytes.entries()) {
      const text = "x".repeat(size * 1e6)
      const start = performance.now()
      const result = yield* client.request("echo", { text }, options)
      best[index] = Math.min(best[index], performance.now() - start)
      if (result.text !== text) throw new Error("The echo differs from what was sent.")
    }
  }
  return best
}, Effect.scoped)

const table = {}
for (const [name, [transport, options]] of Object.entries(paths)) {
  const times = await Effect.runPromise(measure(transport, options))
  const growth = times.at(-1) / megabytes.at(-1) / (times[0] / megabytes[0])
  const columns = times.map((time, index) => [`${megabytes[index]} MB`, Math.round(time)])
  table[name] = { ...Object.fromEntries(columns), "growth per MB": Number(growth.toFixed(2)) }
  if (growth > tolerated) process.exitCode = 1
}
console.log(`Round trip in milliseconds, best of ${rounds}, on Node ${process.versions.node}`)
console.table(table)
process.exit()
