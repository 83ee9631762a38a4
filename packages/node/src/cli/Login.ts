/** `login`: gets a token for a server, and stores it for the other commands. */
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

export const flags = { ...Access.loginFlags, ...Access.headerFlags, json: Connect.flags.json }

export const wordsBeforeTarget = 0

export const run = (args: Arguments): Program => {
  const target = Target.parseRemote(args)
  return Effect.flatMap(OAuth.login(target.url, Reach.optionsOf(target)), ({ issuer, scopes }) => {
    if (args.options.has("json")) return print(Terminal.json({ url: Target.describe(target), issuer, scopes }))
    const details = `through ${issuer}${scopes.length > 0 ? `, with the scopes ${scopes.join(" ")}` : ""}`
    return print(`${Terminal.paint("green", `✓ Logged in to ${Target.describe(target)}`)} ${Terminal.line(details)}`)
  })
}
