/** OAuth as MCP's authorization specification has it: logging in, and a transport that uses and refreshes the tokens. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { type Credentials, type ExchangeTransport, Transport, Wrap } from "mcp-negotiate"
import * as NodeHttpTransport from "../transports/NodeHttpTransport.ts"
import type { LoginFailed, Options } from "./Options.ts"

export { make as fileStore } from "../stores/FileLoginStore.ts"
export { LoginFailed, type LoginOptions, type Options, type Store } from "./Options.ts"

/** What a login came to. It holds no credential. */
export interface LoggedIn {
  /** The authorization server. */
  readonly issuer: string
  /** The scopes that were asked for or granted. */
  readonly scopes: ReadonlyArray<string>
}

/** Loaded on first use, so that programs with no OAuth start sooner. */
const operations = Effect.promise(() => import("./Operations.ts"))

/**
 * `NodeHttpTransport` with the login that is stored for the URL, if there is one. An `Authorization` header of your own
 * wins over it, and so does a user name in the URL.
 */
export const make = (url: string | URL, options: Options = {}): ExchangeTransport => {
  const server = URL.canParse(String(url)) ? new URL(url) : undefined
  if (server === undefined || server.username || server.password) return NodeHttpTransport.make(url, options)
  const plain = NodeHttpTransport.make(url, { ...options, headers: {} })
  let made: Credentials.Source | undefined
  return Wrap.credentials(plain, (stale, refusal) =>
    Effect.flatMap(operations, ({ source }) => (made ??= source(server, options))(stale, refusal))
  )
}

/** Provides `make` as the `Transport`. */
export const layer = (url: string | URL, options?: Options): Layer.Layer<Transport> =>
  Layer.sync(Transport, () => make(url, options))

/** Logs in to the server at a URL, as `options.login` says, and stores the tokens in place of any earlier ones. */
export const login: (url: string | URL, options?: Options) => Effect.Effect<LoggedIn, LoginFailed> = (
  url,
  options = {}
) => Effect.flatMap(operations, ({ login }) => login(url, options))

/**
 * Deletes the login that is stored for a URL, and tells whether there was one. It then asks the authorization server to
 * void the tokens, and warns if that fails.
 */
export const logout: (url: string | URL, options?: Options) => Effect.Effect<boolean, LoginFailed> = (
  url,
  options = {}
) => Effect.flatMap(operations, ({ logout }) => logout(url, options))
