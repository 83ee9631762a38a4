// Starts its arguments as a server, prints that server's first line, and exits abruptly at the end of stdin.
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { defaultLimits } from "mcp-negotiate"
import { ChildProcessTransport } from "mcp-negotiate/node"

process.stdin.resume().on("end", () => process.exit())
const opening = ChildProcessTransport.make(process.argv[2], process.argv.slice(3)).open(defaultLimits)
await Effect.runPromise(
  Effect.scoped(
    Effect.flatMap(opening, ({ incoming }) =>
      Stream.runForEach(incoming, (line) => Effect.sync(() => console.log(line)))
    )
  )
)
