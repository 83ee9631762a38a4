/** The bearer token that a bridge asks of its clients. */
import { createHash, timingSafeEqual } from "node:crypto"
import * as Effect from "effect/Effect"
import type { HttpOptions } from "mcp-negotiate"
import * as Authorization from "../../../core/dist/server/Authorization.js"
import * as Arguments from "./Arguments.ts"

const variable = "MCP_NEGOTIATE_TOKEN"

export const flags = {
  "no-auth": { help: `Listen beyond loopback with no bearer token in ${variable}` }
} satisfies Arguments.Flags

const digest = (text: string): Buffer => createHash("sha256").update(text).digest()

const bearer = (token: string): HttpOptions["authenticate"] => {
  const expected = digest(token)
  const denial = { status: 401, message: "This bridge needs its bearer token.", challenge: "Bearer" }
  // One name for all who hold the token would make them one client, with one share of the memory.
  return Authorization.nameless(({ authorization = "" }) => {
    const [, shown = ""] = /^Bearer +(.*)$/i.exec(authorization) ?? []
    return timingSafeEqual(digest(shown), expected) ? Effect.undefined : Effect.fail(denial)
  })
}

/** The check for a bridge that listens on `host`, if it does. Throws `UsageError`. */
export const parse = (args: Arguments.Arguments, host: string | undefined): HttpOptions["authenticate"] => {
  const token = process.env[variable]?.trim().replace(/^Bearer +/i, "")
  // The server inherits the environment, and this is the clients' credential.
  delete process.env[variable]
  const open = args.options.has("no-auth")
  if (host === undefined) {
    if (open) throw new Arguments.UsageError("--no-auth needs --listen.")
    return undefined
  }
  if (token) {
    if (open) throw new Arguments.UsageError(`--no-auth is given and ${variable} is set. Choose one.`)
    if (/[^!-~]/.test(token)) throw new Arguments.UsageError(`${variable} holds a space or a character outside ASCII.`)
    return bearer(token)
  }
  if (open || /^(localhost|127(\.\d{1,3}){3}|::1)$/i.test(host)) return undefined
  throw new Arguments.UsageError(
    `Anyone who can reach ${host} could use the server. Set ${variable} to a bearer token that clients must send, or give --no-auth.`
  )
}
