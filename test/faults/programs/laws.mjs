/** Checks the public laws on our client or server, as this process has loaded it, and prints the outcome as JSON. */
import * as Effect from "effect/Effect"
import { Laws, Subject } from "mcp-negotiate/testkit"

const [side, seed] = process.argv.slice(2)
const options = { field: true, runs: 500, seed: Number(seed) }
const check =
  side === "client" ? Laws.checkClient(Subject.client(), options) : Laws.checkServer(Subject.server(), options)

const outcome = Effect.match(check, {
  onSuccess: () => ({}),
  // A patch that throws breaks a law too, but not by the mistake that it names.
  onFailure: ({ law, message, run }) =>
    run.calls.some((call) => call.outcome === "crashed") ? { crash: message } : { law, message }
})
console.log(JSON.stringify(await Effect.runPromise(outcome)))
