/** `logout`: deletes a server's stored tokens. */
import * as Effect from "effect/Effect"
import * as OAuth from "../oauth/OAuth.ts"
import * as Access from "./Access.ts"
import type { Arguments } from "./Arguments.ts"
import * as Connect from "./Connect.ts"
import { print, type Program } from "./Program.ts"
import * as Reach from "./Reach.ts"
import * as Target from "./Target.ts"
import * as Terminal from "./Terminal.ts"

export const usage = "[options] URL"

export const flags = { header: Access.flags.header, json: Connect.flags.json }

export const wordsBeforeTarget = 0

export const run = (args: Arguments): Program => {
  const target = Target.parseRemote(args)
  const url = Target.describe(target)
  return Effect.flatMap(OAuth.logout(target.url, Reach.optionsOf(target)), (removed) => {
    if (args.options.has("json")) return print(Terminal.json({ url, removed }))
    return print(removed ? Terminal.paint("green", `✓ Logged out of ${url}`) : `No login is stored for ${url}.`)
  })
}
