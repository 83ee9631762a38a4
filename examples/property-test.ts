// A property test with no test runner: the laws pass a sound client, then catch a planted mistake and shrink it.
import * as Effect from "effect/Effect"
import { Laws, Subject, Transcript } from "mcp-negotiate/testkit"

const { runs } = await Effect.runPromise(Laws.checkClient(Subject.client(), { field: true, runs: 200, seed: 1 }))
console.log(`Client kept every law in ${runs} scenarios.`)

const mistaken = Subject.simulatedClient({ _tag: "FallsBackOnModernError" })
const broken = await Effect.runPromise(Effect.flip(Laws.checkClient(mistaken, { seed: 1 })))
console.log(`The double broke one: ${broken.law}.`)
console.log(Transcript.table(broken.run.transcript))

// Output:
// Client kept every law in 200 scenarios.
// The double broke one: never falls back after a modern error.
// …error -32022…initialize…
