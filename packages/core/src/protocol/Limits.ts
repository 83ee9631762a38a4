/** Bounds on what a peer can make us hold. Past one, the message is refused with the limit's name and value. */
export interface Limits {
  /** One message in UTF-8, on any transport and in either direction. */
  readonly messageBytes: number
  /** Levels of arrays and objects in one message. */
  readonly nesting: number
  /** Requests in flight on one connection or session. */
  readonly inFlight: number
  /** Legacy sessions open at once. */
  readonly sessions: number
  /** How long a legacy session lives without a request. */
  readonly sessionIdleMs: number
  /** What one legacy session may hold: its client's info, capabilities and subscriptions. */
  readonly sessionBytes: number
  /** `input_required` rounds in one call. */
  readonly inputRounds: number
  /** Notifications waiting for one reader. */
  readonly backlog: number
  /**
   * All that peers can make a server or a bridge hold, in the heap and outside it. Servers that are given none share
   * one budget: half of the old-space limit on Node, and 128 MiB elsewhere. A client ignores it.
   */
  readonly memoryBytes?: number
}

/** The limits that apply unless a client or server is given others. */
export const defaultLimits: Limits = {
  messageBytes: 16 * 1024 * 1024,
  nesting: 256,
  inFlight: 1024,
  sessions: 10_000,
  sessionIdleMs: 30 * 60_000,
  sessionBytes: 256 * 1024,
  inputRounds: 16,
  backlog: 1024
}

/** The defaults with some replaced. Throws a `RangeError` on a limit that is not a positive number. */
export const limitsOf = (given: Partial<Limits> = {}): Limits => {
  const entries = Object.entries<number | undefined>(given).filter(([, value]) => value !== undefined)
  const bad = entries.find(([, value]) => !(Number(value) > 0))
  if (bad !== undefined) throw new RangeError(`The ${bad[0]} limit must be a positive number, not ${bad[1]}.`)
  return { ...defaultLimits, ...Object.fromEntries(entries) }
}

/** The sentence that refuses something for passing a limit. */
export const overLimit = <Name extends keyof Limits>(what: string, name: Name, limits: Pick<Limits, Name>): string =>
  `${what} exceeds the ${name} limit of ${limits[name]}.`

export { exceeds } from "./Utf8.ts"
