// Simulated negotiations a second. Each starts the real Client, negotiates with a released server's preset over each
// link in turn, makes a call and closes. With --laws, the scenarios are generated and every law is checked on each.
// With --server too, those scenarios test the real Server.
// Usage: node bench/simulate.mjs [COUNT] [--laws [--server]] [--seed N] [--threads N]      There is a thread for each core.
import { once } from "node:events"
import { availableParallelism } from "node:os"
import { parseArgs } from "node:util"
import { isMainThread, Worker, workerData } from "node:worker_threads"
import * as Arbitrary from "effect/Arbitrary"
import * as Effect from "effect/Effect"
import { Arbitraries, ClientPeer, Laws, ServerPeer, Simulation, Subject } from "mcp-negotiate/testkit"

const batch = 5000

// Most runs end in errors whose stacks nobody reads.
Error.stackTraceLimit = 0

const scenarios = Object.values(ServerPeer.presets).flatMap((server) =>
  ["stream", "http"].map((link) => ({ link, client: ClientPeer.dual(), server }))
)

const negotiate = Effect.fnUntraced(function* (from, to) {
  for (let done = from; done < to; done++) {
    const [call] = (yield* Simulation.run(scenarios[done % scenarios.length])).calls
    if (call.outcome !== "answered") return yield* Effect.fail(new Error(`Negotiation ${done}: ${call.error?.message}`))
  }
})

const sides = {
  client: {
    generate: Arbitraries.clientScenario,
    parts: {},
    laws: Laws.client,
    check: (settings) => Laws.checkClient(Subject.client(), settings)
  },
  server: {
    generate: Arbitraries.serverScenario,
    parts: { client: Subject.simulatedClient(), server: Subject.server() },
    laws: Laws.server,
    check: (settings) => Laws.checkServer(Subject.server(), settings)
  }
}
const side = sides[workerData?.server ? "server" : "client"]

const played = new Set()

/** A scenario always gives the same run, so one that is generated again is not played again. */
const isKept = (scenario) => {
  const text = JSON.stringify(scenario)
  if (played.has(text)) return true
  return Effect.map(Simulation.run(scenario, side.parts), (run) => {
    const kept = side.laws.every((law) => law.violation(run) === undefined)
    if (kept) played.add(text)
    return kept
  })
}

/** After a break, the testkit's own check meets the same scenarios, and shrinks and reports it. */
const keepLaws = Effect.fnUntraced(function* (settings) {
  const result = yield* Arbitrary.checkEffect(side.generate(settings), isKept, {
    ...settings,
    maxShrinks: 0
  })
  if (result._tag === "Passed") return
  yield* side.check(settings)
  return yield* Effect.fail(new Error(Arbitrary.formatCheckFailure(result)))
})

/** Runs every `threads`-th batch, so that a batch's seed does not depend on how many threads there are. */
const work = async ({ count, laws, seed, thread, threads }) => {
  for (let from = thread * batch; from < count; from += threads * batch) {
    const to = Math.min(count, from + batch)
    const settings = { field: true, runs: to - from, seed: `${seed}/${from}` }
    await Effect.runPromise(laws ? keepLaws(settings) : negotiate(from, to)).catch(({ message }) => {
      console.error(message)
      process.exitCode = 1
    })
    console.error(`${from} to ${to} done${laws ? `; this thread has played ${played.size} different ones` : ""}`)
  }
}

const main = async () => {
  const options = {
    laws: { type: "boolean" },
    server: { type: "boolean" },
    seed: { type: "string", default: "1" },
    threads: { type: "string" }
  }
  const { values, positionals } = parseArgs({ options, allowPositionals: true })
  const count = Number(positionals[0]?.replaceAll(/[,_]/g, "") ?? 40_000)
  const threads = Number(values.threads ?? availableParallelism())
  if (![count, threads].every((number) => Number.isSafeInteger(number) && number > 0)) {
    console.error(
      "Usage: node bench/simulate.mjs [COUNT] [--laws [--server]] [--seed N] [--threads N], with whole numbers"
    )
    process.exit(2)
  }
  const began = performance.now()
  const start = (_, thread) =>
    once(new Worker(new URL(import.meta.url), { workerData: { ...values, count, thread, threads } }), "exit")
  const codes = await Promise.all(Array.from({ length: threads }, start))
  if (codes.flat().some((code) => code !== 0)) process.exit(1)
  const seconds = (performance.now() - began) / 1000
  const shown = (number) => Math.round(number).toLocaleString("en")
  console.log(
    `${shown(count)} ${values.laws ? "scenarios kept every law" : "negotiations agreed"} in ${seconds.toFixed(1)} s`
  )
  console.log(`${shown(count / seconds)} a second on ${threads} ${threads === 1 ? "thread" : "threads"}`)
}

await (isMainThread ? main() : work(workerData))
