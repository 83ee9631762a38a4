/** A transcript's entries as they are written, from either end of the wire, with their secrets left out. */
import type * as Clock from "effect/Clock"
import type { Headers, JsonRpc } from "mcp-negotiate"
import { sessionHeader } from "../Spec.ts"
import type { Entry } from "./Format.ts"

export interface Log {
  readonly entries: ReadonlyArray<Entry>
  /** Numbers a new connection or exchange, and gives the function that writes its entries. */
  readonly channel: () => (from: Entry["from"], event: Entry["event"], rest?: Partial<Entry>) => void
  readonly redact: (headers: Headers) => Record<string, string>
  /** Milliseconds since the log began. */
  readonly now: () => number
}

// A list of what to keep, because any other header may be a credential.
const kept = /^(mcp-(protocol-version|method|name|session-id)|content-type|retry-after|www-authenticate)$/

export const textOf = (frame: JsonRpc.Frame): Partial<Entry> =>
  typeof frame === "string" ? { text: frame } : { text: frame.head, oversized: true }

export const make = (clock: Clock.Clock, onEntry?: (entries: ReadonlyArray<Entry>) => void): Log => {
  const start = clock.currentTimeMillisUnsafe()
  const now = (): number => clock.currentTimeMillisUnsafe() - start
  const entries: Array<Entry> = []
  const aliases = new Map<string, string>()
  let channels = 0

  const alias = (session: string): string =>
    aliases.get(session) ?? (aliases.set(session, `session-${aliases.size + 1}`).get(session) as string)
  const redact: Log["redact"] = (headers) => {
    const safe: Record<string, string> = {}
    for (const [name, value] of Object.entries(headers)) {
      if (value !== undefined && kept.test(name)) safe[name] = name === sessionHeader ? alias(value) : value
    }
    return safe
  }
  // A server may quote a session id. One under 8 characters is no secret, and would match innocent text.
  const scrub = (text: string): string =>
    [...aliases].reduce((clean, [id, name]) => (id.length < 8 ? clean : clean.replaceAll(id, name)), text)

  const channel: Log["channel"] = () => {
    const channel = ++channels
    return (from, event, rest) => {
      const entry = { at: now(), channel, from, event, ...rest }
      entries.push(entry.text === undefined ? entry : { ...entry, text: scrub(entry.text) })
      onEntry?.(entries)
    }
  }
  return { entries, channel, redact, now }
}
