/** `demo-server`: something to point a client at. */
import * as Effect from "effect/Effect"
import { Server } from "mcp-negotiate"
import * as Arguments from "./Arguments.ts"
import * as DemoTools from "./DemoTools.ts"
import * as Endpoint from "./Endpoint.ts"
import * as Listen from "./Listen.ts"
import type { Program } from "./Program.ts"

export const usage = "[options]"

export const flags = { era: { value: "ERA", help: "dual (default), modern or legacy" }, ...Listen.flags }

export const run = (args: Arguments.Arguments): Program => {
  const era = Arguments.choice(args, "era", ["dual", "modern", "legacy"])
  const listener = Listen.parse(args)
  return Effect.flatMap(Server.make({ ...DemoTools.options, era, limits: Endpoint.limitsOf(args) }), (server) =>
    listener === undefined ? Listen.onStdio(server) : Listen.onHttp(server, listener)
  )
}
