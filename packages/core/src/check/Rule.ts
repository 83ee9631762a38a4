/** The shape of a check's rules. Like a machine's they only decide: `Examiner` makes the exchanges. */
import type { Answer } from "../machines/client/Answer.ts"
import type { Headers } from "../protocol/Headers.ts"
import * as Revision from "../protocol/Revision.ts"
import type { RuleInfo } from "./Api.ts"

/** A well-formed version that no server can speak. */
export const future = "2099-01-01"

/** One request, right but for at most one thing. */
export interface Exchange {
  /**
   * What comes before it: for `modern` only other modern requests, for `opening` nothing, for `session` a handshake
   * on HTTP, and for `ended` a handshake and a DELETE.
   */
  readonly on: "modern" | "opening" | "session" | "ended"
  /** `GET` and `DELETE` are HTTP's. Default: a request that changes nothing and that the server is known to serve. */
  readonly method?: string
  /** Makes the default a list request even where `server/discover` would do. */
  readonly lists?: true
  /** What sets it apart, in words that follow the method. */
  readonly twist?: string
  /** Replaces the version that is being judged. */
  readonly version?: string
  /** A key to leave out of `_meta`. */
  readonly without?: string
  /** Replace the right ones. `undefined` removes one. */
  readonly headers?: Headers
}

/** What a rule may know of the server, in the era that it belongs to. */
export interface Facts {
  /** The version that is being judged. */
  readonly version: string
  /** Every version that the server speaks, by era and newest first. */
  readonly modern: ReadonlyArray<string>
  readonly legacy: ReadonlyArray<string>
  /** Whether this era is reached over Streamable HTTP. */
  readonly http: boolean
}

export interface Rule extends Omit<RuleInfo, "exchange"> {
  readonly exchange: Exchange
  /** A second exchange to try if the first keeps the rule. */
  readonly also?: Exchange
  /** The servers that it is for, if not all that speak a revision with this rule. */
  readonly only?: Scope
  /** A rule above whose finding would explain this one too. */
  readonly unless?: string
  /** Set where leaving the request unanswered keeps the rule. */
  readonly silenceKeeps?: true
  readonly broken: (answer: Answer, facts: Facts) => boolean
}

export interface Scope {
  readonly name: string
  readonly has: (facts: Facts) => boolean
}

export const onHttp: Scope = { name: "Streamable HTTP", has: ({ http }) => http }

/** Whether a version is `first` or a later one of the table. */
export const isSince = (first: string, version: string): boolean => {
  const newestFirst = Revision.versions(Revision.known)
  return newestFirst.slice(0, newestFirst.indexOf(first) + 1).includes(version)
}

/** A rule's section in one revision, or undefined if that revision does not have the rule. */
export const sectionIn = ({ spec }: Pick<Rule, "spec">, version: string): string | undefined => {
  const first = spec.slice(0, spec.indexOf("/"))
  return isSince(first, version) ? version + spec.slice(first.length) : undefined
}
