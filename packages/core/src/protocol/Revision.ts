/** The revision table. It is the only place that knows what a version string means or how two of them compare. */

/** Legacy revisions fix a version with a handshake; modern ones name it on every request. */
export type Era = "legacy" | "modern"

/** Something that one revision added and a later one may have removed. */
export type Feature =
  | "handshake"
  | "ping"
  | "setLevel"
  | "resourceSubscribe"
  | "serverRequests"
  | "resourceNotFoundCode"
  | "rootsChanged"
  | "batches"
  | "completions"
  | "audio"
  | "elicitation"
  | "resourceLinks"
  | "structuredContent"
  | "versionHeader"
  | "elicitationModes"
  | "elicitationIds"
  | "selectFields"
  | "samplingTools"
  | "tasks"
  | "anySchema"
  | "resultType"
  | "cacheHints"
  | "inputRounds"
  | "listen"

/** One row of the table, with everything that it inherits. */
export interface Revision {
  /** Its date, as YYYY-MM-DD. */
  readonly version: string
  /** Legacy if it has the handshake. */
  readonly era: Era
  /** All that it has. Ask for one of these rather than compare versions. */
  readonly features: Readonly<Partial<Record<Feature, true>>>
}

/** What a revision changed against the one before it. */
export interface Change {
  /** The revision's date, as YYYY-MM-DD. */
  readonly version: string
  /** The features that it is the first to have. */
  readonly adds?: ReadonlyArray<Feature>
  /** The features that it no longer has. */
  readonly removes?: ReadonlyArray<Feature>
}

const changes: ReadonlyArray<Change> = [
  // A pre-release name that early SDKs still offer. It is spoken exactly as 2024-11-05.
  {
    version: "2024-10-07",
    adds: [
      "handshake",
      "ping",
      "setLevel",
      "resourceSubscribe",
      "serverRequests",
      "resourceNotFoundCode",
      "rootsChanged"
    ]
  },
  { version: "2024-11-05" },
  { version: "2025-03-26", adds: ["batches", "audio", "completions"] },
  {
    version: "2025-06-18",
    adds: ["elicitation", "resourceLinks", "structuredContent", "versionHeader"],
    removes: ["batches"]
  },
  {
    version: "2025-11-25",
    adds: ["elicitationModes", "elicitationIds", "selectFields", "samplingTools", "tasks"]
  },
  {
    version: "2026-07-28",
    adds: ["resultType", "cacheHints", "inputRounds", "listen", "anySchema"],
    removes: [
      "handshake",
      "ping",
      "setLevel",
      "resourceSubscribe",
      "serverRequests",
      "resourceNotFoundCode",
      "rootsChanged",
      "elicitationIds",
      "tasks"
    ]
  }
]

/** The methods that exist only where their feature does. */
const featureOfMethod: ReadonlyMap<string, Feature> = new Map([
  ["initialize", "handshake"],
  ["ping", "ping"],
  ["logging/setLevel", "setLevel"],
  ["resources/subscribe", "resourceSubscribe"],
  ["resources/unsubscribe", "resourceSubscribe"],
  ["notifications/roots/list_changed", "rootsChanged"],
  ["notifications/elicitation/complete", "elicitationIds"],
  ["server/discover", "resultType"],
  ["subscriptions/listen", "listen"]
])

const apply = (before: Revision["features"], { version, adds = [], removes = [] }: Change): Revision => {
  const features: Revision["features"] = Object.fromEntries(
    [...Object.keys(before), ...adds]
      .filter((feature) => !removes.some((removed) => removed === feature))
      .map((feature) => [feature, true])
  )
  return { version, era: features.handshake ? "legacy" : "modern", features }
}

/** Every revision that this library speaks, newest first. */
export const known: ReadonlyArray<Revision> = changes.reduce<ReadonlyArray<Revision>>(
  (newer, change) => [apply(newer[0]?.features ?? {}, change), ...newer],
  []
)

/** The revision that handlers are written for. */
export const newest: Revision = known[0] as Revision

/** What a server assumes on HTTP when neither a header nor a session names a version. */
export const headerless = "2025-03-26"

/** Whether a value has the form of a version: a calendar date as YYYY-MM-DD. */
export const isVersion = (value: unknown): value is string =>
  // Parsing rolls 30 February over into March, and gives NaN for a thirteenth month.
  typeof value === "string" &&
  /^\d{4}-\d{2}-\d{2}$/.test(value) &&
  new Date(value).getUTCDate() === Number(value.slice(8))

/** A revision later than the table, as a change to the newest one. Pass it in a client's or server's `revisions`. */
export const later = (change: Change): Revision => {
  if (!isVersion(change.version) || change.version <= newest.version) {
    throw new RangeError(`A later revision needs a YYYY-MM-DD date after ${newest.version}, not "${change.version}".`)
  }
  return apply(newest.features, change)
}

/** The row for a version. A date after the table is taken to be a modern revision that changed nothing. */
export const find = (version: string): Revision | undefined =>
  known.find((row) => row.version === version) ??
  (isVersion(version) && version > newest.version ? later({ version }) : undefined)

/** Rows for the given versions, newest first and without repeats. Throws on a version that cannot be a revision. */
export const select = (wanted: ReadonlyArray<Revision | string>): ReadonlyArray<Revision> => {
  const rows = wanted.map((entry) => {
    if (typeof entry !== "string") return entry
    const row = find(entry)
    if (row !== undefined) return row
    throw new RangeError(`"${entry}" is not an MCP revision. Known: ${versions(known).join(", ")}.`)
  })
  return [...new Map(rows.map((row) => [row.version, row])).values()].sort((a, b) => (a.version < b.version ? 1 : -1))
}

/** The versions of some rows, of one era if one is given. */
export const versions = (rows: ReadonlyArray<Revision>, era?: Era): ReadonlyArray<string> =>
  rows.filter((row) => era === undefined || row.era === era).map((row) => row.version)

/** False for a method that the revision removed or does not have yet. Methods outside the table always pass. */
export const allows = (revision: Revision, method: string): boolean => {
  const feature = featureOfMethod.get(method)
  return feature === undefined || revision.features[feature] === true
}

/** Whether an error that names no request leaves its id out. Before, it had the null of JSON-RPC. */
export const omitsUnknownId = (version: string | undefined): boolean => isVersion(version) && version >= "2025-11-25"
