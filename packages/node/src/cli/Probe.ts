/** `probe`: which revision a server speaks, on the server's own word. */
import * as Effect from "effect/Effect"
import type { Arguments } from "./Arguments.ts"
import * as Connect from "./Connect.ts"
import { print, type Program } from "./Program.ts"
import * as Report from "./Report.ts"

export { flags, usage } from "./Connect.ts"

export const wordsBeforeTarget = 0

export const run = (args: Arguments): Program => {
  const settings = Connect.parse(args)
  return Connect.withClient(settings, (client) =>
    // Not `verdict`, which for a pinned, lazy or stored version is a guess that nothing has been sent to test.
    Effect.flatMap(Connect.agreeing(settings, client.discover), (verdict) =>
      print(args.options.has("json") ? Report.json(verdict) : Report.text(verdict))
    )
  )
}
