import * as Effect from "effect/Effect"
import { defaultLimits } from "mcp-negotiate"
import { StdioTransport } from "mcp-negotiate/node"
import { TransportContract } from "mcp-negotiate/testkit"

await Effect.runPromise(
  Effect.scoped(Effect.flatMap(StdioTransport.make().open(defaultLimits), TransportContract.farEnd.accept))
)
// What was not flushed by now is lost.
process.exit()
