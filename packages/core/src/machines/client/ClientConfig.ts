/** What a client's machines are told once: the versions it may use, its transport's traits, and its patience. */
import * as Revision from "../../protocol/Revision.ts"

/** What a transport can do. */
export interface Traits {
  /** One shared stream, or one exchange with its own status and headers for each request. */
  readonly kind: "stream" | "exchange"
  /** Whether opening it again reaches a fresh server process or connection. */
  readonly restartable: boolean
  /** Whether requests carry credentials. */
  readonly credentials: boolean
  /** Whether there is an HTTP+SSE transport to try. */
  readonly fallback: boolean
}

/** A client's settings, as plain JSON. Both lists are in order of preference. */
export interface Config {
  /** `pinned` speaks one version, with no probe. */
  readonly mode: "auto" | "modern" | "legacy" | "pinned"
  /** Whether a probe or the first real request goes first. */
  readonly opening: "discover" | "lazy"
  /** The modern versions that it speaks. */
  readonly modern: ReadonlyArray<string>
  /** The legacy versions that it speaks. */
  readonly legacy: ReadonlyArray<string>
  /** What its transport can do. */
  readonly traits: Traits
  /** How long an unanswered probe waits before the next step. */
  readonly probeTimeoutMs: number
  /** The bound on one whole negotiation. */
  readonly deadlineMs: number
  /** How often an answer that says nothing about the era is asked for again. */
  readonly retries: number
}

/** Settings as a user gives them. `mode` is `auto`, `modern`, `legacy`, or a version to pin. */
export interface Settings {
  /** Default `auto`. */
  readonly mode?: string | undefined
  /** Default `discover`. */
  readonly opening?: "discover" | "lazy" | undefined
  /** The revisions to speak. Default: all known ones. */
  readonly revisions?: ReadonlyArray<Revision.Revision | string> | undefined
  /** Default: a stream that cannot restart. */
  readonly traits?: Partial<Traits> | undefined
  /** Default 3,000. */
  readonly probeTimeoutMs?: number | undefined
  /** Default 120,000. */
  readonly deadlineMs?: number | undefined
}

const isNamed = (mode: string): mode is "auto" | Revision.Era => ["auto", "modern", "legacy"].includes(mode)

/** The rows that a mode leaves of the given revisions. Throws when it leaves none. */
export const revisionsFor = ({ mode = "auto", revisions }: Settings): ReadonlyArray<Revision.Revision> => {
  const rows = revisions === undefined ? Revision.known : Revision.select(revisions)
  const pinned = (version: string): ReadonlyArray<Revision.Revision> => {
    const row = rows.find((candidate) => candidate.version === version) ?? Revision.find(version)
    if (row !== undefined) return [row]
    const versions = Revision.versions(rows).join(", ")
    throw new RangeError(`The mode must be auto, modern, legacy, a later date or one of ${versions}, not "${version}".`)
  }
  const left = isNamed(mode) ? rows.filter((row) => mode === "auto" || row.era === mode) : pinned(mode)
  if (left.length === 0) throw new RangeError(`Mode ${mode} leaves none of the client's revisions to speak.`)
  return left
}

/** Fills in the defaults. Throws a `RangeError` on a mode that is neither a name nor a revision. */
export const configure = (settings: Settings = {}): Config => {
  const { mode = "auto", opening = "discover", probeTimeoutMs = 3000, deadlineMs = 120_000 } = settings
  const rows = revisionsFor(settings)
  return {
    mode: isNamed(mode) ? mode : "pinned",
    opening,
    modern: Revision.versions(rows, "modern"),
    legacy: Revision.versions(rows, "legacy"),
    traits: { kind: "stream", restartable: false, credentials: false, fallback: false, ...settings.traits },
    probeTimeoutMs,
    deadlineMs,
    retries: 3
  }
}

/** Every version that a client speaks, the modern ones first. */
export const spoken = ({ modern, legacy }: Config): ReadonlyArray<string> => [...modern, ...legacy]

/** The wait before a retry: what the server asked for, or else a quarter of a second that doubles. */
export const backoffMs = (retries: number, retryAfterMs: number | undefined): number =>
  retryAfterMs ?? 250 * 2 ** retries

/** Where a backoff that has no end stops doubling: at 32 seconds. */
export const longestBackoff = 7
