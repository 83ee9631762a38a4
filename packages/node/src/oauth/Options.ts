import * as Data from "effect/Data"
import type { HeadersFunction, Headers } from "mcp-negotiate"
import type * as NodeHttpTransport from "../transports/NodeHttpTransport.ts"

/** Where logins are kept. Each is a text that holds secrets, under a key that is a hash of its server's URL. */
export interface Store {
  /** The text under a key, if there is one. */
  readonly get: (key: string) => Promise<string | undefined>
  /** Replaces the text under a key, so that a reader sees the old one or the new one, whole. */
  readonly set: (key: string, text: string) => Promise<void>
  /** Deletes the text under a key, if there is one. */
  readonly remove: (key: string) => Promise<void>
  /**
   * Runs `work` once nobody else who shares the store holds the lock of that name. The signal ends the wait. A store
   * that only one transport uses needs none.
   */
  readonly lock?: (<A>(name: string, work: () => Promise<A>, signal: AbortSignal) => Promise<A>) | undefined
}

/** How to log in. */
export interface LoginOptions {
  /** A client that the authorization server already knows. Default: one that is registered on the spot. */
  readonly clientId?: string | undefined
  /** The secret of `clientId`, if it has one. */
  readonly clientSecret?: string | undefined
  /** The https URL of a client ID metadata document, for an authorization server that takes one. */
  readonly clientMetadataUrl?: string | undefined
  /** The scopes to ask for, with spaces between them. Default: those that the server asks for. */
  readonly scope?: string | undefined
  /** The port of the redirect URI, `http://127.0.0.1:PORT/callback`. Default: any free one. */
  readonly callbackPort?: number | undefined
  /** Logs in as the client itself, with `clientId` and `clientSecret` and no browser. */
  readonly clientCredentials?: boolean | undefined
  /** Shows the user the authorization URL. Default: prints it on stderr and opens the browser. */
  readonly open?: ((url: URL) => unknown) | undefined
}

/** How to reach the server, where its login is kept, and how to log in. */
export interface Options extends NodeHttpTransport.Options<Headers | HeadersFunction> {
  /** Default: `fileStore()`. */
  readonly store?: Store | undefined
  /** With it, a transport logs in when the server asks. Without it, it only uses and refreshes a stored login. */
  readonly login?: LoginOptions | undefined
}

/** A login, a refresh or a logout did not succeed. The message holds no credential. */
export class LoginFailed extends Data.TaggedError("LoginFailed")<{ readonly message: string }> {}

export const refuse = (message: string): never => {
  throw new LoginFailed({ message })
}
