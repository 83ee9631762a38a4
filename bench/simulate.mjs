// Simulated negotiations a second. Each starts the real Client, negotiates with a released server's preset over each
// link in turn, makes a call and closes. With --laws, the scenarios are generated and every law is checked on each.
// Usage: node bench/simulate.mjs [COUNT] [--laws] [--seed N]
import { parseArgs } from "node:util"
import * as Effect from "effect/Effect"
import { ClientPeer, Laws, ServerPeer, Simulation, Subject } from "mcp-negotiate/testkit"

const options = { laws: { type: "boolean" }, seed: { type: "string", default: "1" } }
const { values, positionals } = parseArgs({ options, allowPositionals: true })
const count = Number(positionals[0]?.replaceAll(/[,_]/g, "") ?? 20_000)
if (!Number.isSafeInteger(count) || count < 1) {
  console.error("Usage: node bench/simulate.mjs [COUNT] [--laws] [--seed N], where COUNT is a whole number")
  process.exit(2)
}

const scenarios = Object.values(ServerPeer.presets).flatMap((server) =>
  ["stream", "http"].map((link) => ({ link, client: ClientPeer.dual(), server }))
)
const negotiate = Effect.fnUntraced(function* (from, to) {
  for (let done = from; done < to; done++) {
    const [call] = (yield* Simulation.run(scenarios[done % scenarios.length])).calls
    if (call.outcome !== "answered") return yield* Effect.fail(new Error(`Negotiation ${done}: ${call.error?.message}`))
  }
})
const check = (from, to) =>
  Laws.checkClient(Subject.client(), { field: true, runs: to - from, seed: `${String(values.seed)}/${from}` })

const batch = 5000
const [began, used] = [performance.now(), process.cpuUsage()]
for (let from = 0; from < count; from += batch) {
  if (from > 0) console.error(`${from} done in ${((performance.now() - began) / 1000).toFixed(1)} s`)
  await Effect.runPromise((values.laws ? check : negotiate)(from, Math.min(count, from + batch))).catch(
    ({ message }) => {
      console.error(message)
      process.exit(1)
    }
  )
}
const seconds = (performance.now() - began) / 1000
const { user, system } = process.cpuUsage(used)
const shown = (number) => Math.round(number).toLocaleString("en")
console.log(
  `${shown(count)} ${values.laws ? "scenarios kept every law" : "negotiations agreed"} in ${seconds.toFixed(1)} s`
)
console.log(`${shown(count / seconds)} a second; ${shown((count * 1e6) / (user + system))} a second of processor time`)
