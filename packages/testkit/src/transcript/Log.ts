/** A transcript's entries as they are written, from either end of the wire, with their secrets left out. */
import type * as Clock from "effect/Clock"
import type { Headers, JsonRpc } from "mcp-negotiate"
import { sessionHeader } from "../Spec.ts"
import type { Entry } from "./Format.ts"
import { withoutLastWord } from "./Pieces.ts"

export type Note = (from: Entry["from"], event: Entry["event"], rest?: Partial<Entry>) => void

export interface Writer {
  /** Numbers a new connection or exchange, and gives the function that writes its entries. */
  readonly channel: () => Note
  readonly redact: (headers: Headers) => Record<string, string>
  /** Strikes from a text what would be struck from an entry. */
  readonly scrub: (text: string) => string
  /** Milliseconds since the log began. */
  readonly now: () => number
}

export interface Log extends Writer {
  readonly entries: ReadonlyArray<Entry>
}

// A list of what to keep, because any other header may be a credential.
const kept = /^(mcp-(protocol-version|method|name|session-id)|content-type|retry-after|www-authenticate)$/

/** A server may name a new session in every reply. */
const mostAliases = 64

export const textOf = (frame: JsonRpc.Frame): Partial<Entry> =>
  typeof frame === "string" ? { text: frame } : { text: withoutLastWord(frame.head), oversized: true }

/** Hands each entry on, and keeps none. `hide` strikes the secrets that only the caller knows. */
export const writer = (clock: Clock.Clock, write: (entry: Entry) => void, hide = (text: string) => text): Writer => {
  const start = clock.currentTimeMillisUnsafe()
  const now = (): number => clock.currentTimeMillisUnsafe() - start
  const aliases = new Map<string, string>()
  let sessions = 0
  let channels = 0

  const alias = (session: string): string => {
    const name = aliases.get(session) ?? `session-${++sessions}`
    aliases.set(session, name)
    for (const old of [...aliases.keys()].slice(0, -mostAliases)) aliases.delete(old)
    return name
  }
  // A server may quote a session id. One under 8 characters is no secret, and would match innocent text.
  const scrub = (text: string): string =>
    hide([...aliases].reduce((clean, [id, name]) => (id.length < 8 ? clean : clean.replaceAll(id, name)), text))
  const redact: Writer["redact"] = (headers) => {
    const session = headers[sessionHeader]
    const named = session === undefined ? undefined : alias(session)
    const safe: Record<string, string> = {}
    for (const [name, value] of Object.entries(headers)) {
      if (value !== undefined && kept.test(name)) safe[name] = (name === sessionHeader && named) || scrub(value)
    }
    return safe
  }

  const channel: Writer["channel"] = () => {
    const channel = ++channels
    return (from, event, rest = {}) => {
      const { text, fault } = rest
      write({
        at: now(),
        channel,
        from,
        event,
        ...rest,
        ...(text !== undefined && { text: scrub(text) }),
        ...(fault && { fault: { kind: fault.kind, message: scrub(fault.message) } })
      })
    }
  }
  return { channel, redact, scrub, now }
}

/** Keeps every entry in memory. */
export const make = (clock: Clock.Clock, onEntry?: (entries: ReadonlyArray<Entry>) => void): Log => {
  const entries: Array<Entry> = []
  const keep = (entry: Entry): void => {
    entries.push(entry)
    onEntry?.(entries)
  }
  return { ...writer(clock, keep), entries }
}
