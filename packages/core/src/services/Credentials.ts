/** Credentials that can be replaced when a server refuses them. A client's `Renewal` machine decides when. */
import type * as Effect from "effect/Effect"
import type { Headers } from "../protocol/Headers.ts"

/** Why there is no grant. */
export interface Failed {
  /** It holds no credential. */
  readonly message: string
}

/** One set of credentials. */
export interface Grant {
  /** Sent with every request. */
  readonly headers: Headers
  /** When to replace it without waiting for a refusal, in milliseconds since 1970. */
  readonly expires?: number | undefined
  /** Set when it was taken over from another process, so that a refusal of it is worth one more renewal. */
  readonly borrowed?: boolean | undefined
  /** What to tell the user if the server refuses it and nothing more is tried, in whole sentences. */
  readonly advice?: string | undefined
}

/** How a server refused a grant. */
export interface Refusal {
  /** The `WWW-Authenticate` header. */
  readonly challenge?: string | undefined
  /** The URL that answered, if the transport tells. After a redirect it is not the server's own. */
  readonly url?: string | URL | undefined
  /** Whether the grant is valid but lacks a scope. */
  readonly stepUp: boolean
  /** Whether a caller is waiting. If none is, nobody should be asked to log in. */
  readonly attended: boolean
  /** Whether the grant has been of use: the server has accepted it, and did not refuse it when it was new. */
  readonly accepted: boolean
}

/**
 * Gives the first grant, or one in place of a grant that has expired or been refused. It gives the same grant back if it
 * has no other, or fails with a message that says why and what to do. It is never run twice at once.
 */
export type Source = (stale?: Grant, refusal?: Refusal) => Effect.Effect<Grant, Failed>

/** A transport's credentials, which all its clients share. `Wrap.credentials` makes them. */
export interface Credentials {
  /** The grant that the next request will carry. */
  readonly current: Effect.Effect<Grant, Failed>
  /** The grant that follows a refused one. Requests that were refused together share one renewal. */
  readonly renew: (stale: Grant, refusal: Refusal) => Effect.Effect<Grant, Failed>
  /** Runs an effect with timers that stand still while a grant is being obtained. */
  readonly untimed: <A, E, R>(effect: Effect.Effect<A, E, R>) => Effect.Effect<A, E, R>
}
