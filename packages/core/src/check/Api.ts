/** A check as its users see it. */
import type * as Duration from "effect/Duration"
import type { Implementation } from "../protocol/Envelope.ts"
import type { Limits } from "../protocol/Limits.ts"
import type { Era } from "../protocol/Revision.ts"

/** How a check runs. */
export interface Options {
  /** The name and version that the check gives as a client. */
  readonly info?: Implementation | undefined
  /** Whose rules to judge by: `auto` (default) for both eras, `modern`, `legacy`, or one version. */
  readonly mode?: "auto" | "modern" | "legacy" | (string & {}) | undefined
  /** How long a server that has started may leave a request unanswered. Default 3 seconds. */
  readonly probeTimeout?: Duration.Input | undefined
  /** The bound on the first negotiation, which may include installing the server. Default 120 seconds. */
  readonly deadline?: Duration.Input | undefined
  /** Replaces some of the default limits. */
  readonly limits?: Partial<Limits> | undefined
}

/** A rule as the manual shows it. */
export interface RuleInfo {
  /** The name that findings give it. */
  readonly id: string
  /** How strongly the specification asks for it. */
  readonly severity: "MUST" | "SHOULD"
  /** What is sent to test it, and to which servers. */
  readonly exchange: string
  /** What is wrong with a server that breaks it. */
  readonly message: string
  /** What the server's author should change. */
  readonly fix: string
  /** The section of the first revision that states it, as `revision/page#anchor`. Later ones of its era keep it. */
  readonly spec: string
  /** Why it has this severity, where the specification's own words do not settle that. */
  readonly field?: string
}

/** A rule that the server breaks. */
export interface Finding {
  /** The rule's id. */
  readonly rule: string
  /** How strongly the specification asks for it. */
  readonly severity: RuleInfo["severity"]
  /** What is wrong. */
  readonly message: string
  /** What was sent and what came back. */
  readonly evidence: string
  /** The section, in a revision that the server speaks. */
  readonly spec: string
  /** What the server's author should change. */
  readonly fix: string
}

/** How one kind of host fares with the server. */
export interface Reach {
  /** The eras that such a host speaks. */
  readonly host: Era | "dual-era"
  /** The best version that it can agree on, or null if it cannot connect. */
  readonly version: string | null
  /** What it takes, where that is more than connecting. */
  readonly caveat?: string | undefined
}

/** What a check found. It is plain JSON. */
export interface Report {
  /** The versions that the server agreed to when each was tried, newest first. */
  readonly revisions: ReadonlyArray<string>
  /** MUST before SHOULD. */
  readonly findings: ReadonlyArray<Finding>
  /** The rules that apply, but whose exchange proved nothing: it got no answer, say, or a rate limit. */
  readonly untested: ReadonlyArray<Pick<Finding, "rule" | "evidence">>
  /** How each kind of host fares. */
  readonly hosts: ReadonlyArray<Reach>
  /** The name of the transport that reached the server. */
  readonly transport: string
  /** The server's name and version, or null if it gave none. */
  readonly serverInfo: Implementation | null
}
