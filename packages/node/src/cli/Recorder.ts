/** `--record`: a transcript for each connection to a server. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Transport } from "mcp-negotiate"
import * as Arguments from "./Arguments.ts"
import * as RecordFolder from "./RecordFolder.ts"
import type { Target } from "./Target.ts"

export const flags = {
  record: { value: "FOLDER", help: "Save a transcript of each connection to the server, payloads included" }
} satisfies Arguments.Flags

/** Wraps one client's transport to a target. The transcript is whole once the scope has closed. */
export type Recorder = (
  transport: Transport,
  target: Target,
  server?: string
) => Effect.Effect<Transport, never, Scope.Scope>

/** Reads `--record`, and makes its folder. Throws `UsageError`. */
export const parse = (args: Arguments.Arguments): Recorder | undefined => {
  const path = Arguments.path(args, "record")
  if (path === undefined) return undefined
  const folder = RecordFolder.make(path)
  return (transport, target, server) =>
    Effect.flatMap(
      Effect.promise(() => import("./Recording.ts")),
      (Recording) => Recording.make(folder, transport, target, server)
    )
}
