/** What is kept of a login, and its place in a store. */
import { createHash } from "node:crypto"
import * as Predicate from "effect/Predicate"
import { fieldsOf, objectIn } from "../Json.ts"
import { LoginFailed, type Store } from "./Options.ts"

/** The client as one authorization server knows it. */
export interface Client {
  /** Whether the user named it, it is a metadata document's URL, or it was registered for this login. */
  readonly kind: "given" | "document" | "registered"
  readonly id: string
  readonly secret?: string | undefined
  /** How the secret is sent, by the names of RFC 7591. */
  readonly method: string
  /** The port in its redirect URI. */
  readonly port?: number | undefined
  /** The scopes that its registration is limited to. */
  readonly scopes?: ReadonlyArray<string> | undefined
}

export interface Tokens {
  readonly access: string
  readonly refresh?: string | undefined
  /** When to replace the access token, in milliseconds since 1970. */
  readonly expires?: number | undefined
}

export interface Login {
  /** The `resource` of every token request. */
  readonly resource: string
  readonly issuer: string
  readonly tokenEndpoint: string
  readonly revocationEndpoint?: string | undefined
  readonly grant: "authorization_code" | "client_credentials"
  readonly client: Client
  /** All that were asked for or granted. */
  readonly scopes: ReadonlyArray<string>
  /** Absent once they are known to be void. The rest says how to log in again. */
  readonly tokens?: Tokens | undefined
}

const header = { format: "mcp-negotiate/login", version: 1 } as const

const isLogin = (value: unknown): value is Login => {
  const { resource, issuer, tokenEndpoint, grant, client, scopes, tokens = { access: "" } } = fieldsOf(value)
  const texts = [resource, issuer, tokenEndpoint, grant, fieldsOf(client).id, fieldsOf(tokens).access]
  return Array.isArray(scopes) && texts.every(Predicate.isString)
}

/** A damaged text is no login, and the next one replaces it. */
const decode = (text: string): Login | undefined => {
  const { format, version, login } = objectIn(text.trim()) ?? {}
  if (format !== header.format) return undefined
  if (version === header.version) return isLogin(login) ? login : undefined
  const message = `The stored login has format version ${Number(version)}, from a later release. Upgrade, or log out.`
  throw new LoginFailed({ message })
}

/** One server's place in a store. */
export interface Slot {
  readonly read: () => Promise<Login | undefined>
  readonly write: (login: Login) => Promise<void>
  readonly remove: () => Promise<void>
  /** Whoever changes the login holds "tokens". "browser" is for the long wait, which must not hold up a refresh. */
  readonly inTurn: <A>(lock: "tokens" | "browser", signal: AbortSignal, work: () => Promise<A>) => Promise<A>
}

/** The query is part of what a token is for, since it may name a tenant. It may hold a key too, so it is only hashed. */
export const slot = (store: Store, { origin, pathname, search }: URL): Slot => {
  const key = createHash("sha256")
    .update(origin + pathname + search)
    .digest("hex")
  return {
    read: async () => decode((await store.get(key)) ?? ""),
    write: (login) =>
      store.set(key, `${JSON.stringify({ ...header, server: origin + pathname, login }, undefined, 2)}\n`),
    remove: () => store.remove(key),
    inTurn: (lock, signal, work) => store.lock?.(`${key}.${lock}`, work, signal) ?? work()
  }
}

export const scopesIn = (text: unknown): ReadonlyArray<string> =>
  typeof text === "string" ? text.split(/\s+/).filter((scope) => /^[!#-[\]-~]+$/.test(scope)) : []

export const union = (...lists: ReadonlyArray<ReadonlyArray<string>>): ReadonlyArray<string> => [
  ...new Set(lists.flat())
]

export const covers = (held: ReadonlyArray<string>, wanted: ReadonlyArray<string>): boolean =>
  wanted.every((scope) => held.includes(scope))

/** Whether a stored login has an access token that has not expired, and that is not the one known to be no good. */
export const isNewer = ({ tokens }: Login, stale: Login | undefined): boolean =>
  tokens !== undefined && tokens.access !== stale?.tokens?.access && Date.now() < (tokens.expires ?? Infinity)

/** Whether new tokens can be had with no user. */
export const isRenewable = ({ grant, tokens }: Login): boolean =>
  grant === "client_credentials" || tokens?.refresh !== undefined
