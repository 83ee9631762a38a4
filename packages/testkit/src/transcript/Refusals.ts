/** The 401s and 403s of a transcript, and stand-ins for the credentials with which its client got past some. */
import * as Effect from "effect/Effect"
import type { Credentials } from "mcp-negotiate"
import type { Entry } from "./Format.ts"

export interface Refusals {
  /** Takes note that one of the client's entries is being played, and gives the refusal that it met. */
  readonly play: (sent: Entry | undefined) => Entry | undefined
  /** Gives a new grant once for each refusal after which the recorded client tried again. */
  readonly renewable: Credentials.Credentials | undefined
}

const grant = (isHeld: boolean): Credentials.Grant => ({
  headers: isHeld ? { authorization: "replay" } : {},
  // The transcript says how often to renew, so the client's own bound must be at its widest.
  borrowed: true
})

export const make = (entries: ReadonlyArray<Entry>, hadCredentials: boolean): Refusals => {
  const lastSent = new Map<number, Entry>()
  const refusals = new Map<Entry | undefined, Entry>()
  const refused = new Map<string, Entry>()
  const repeated = new Set<Entry | undefined>()
  const keyOf = ({ event, method, text }: Entry): string => `${event} ${method} ${text}`
  for (const entry of entries) {
    const sent = lastSent.get(entry.channel)
    if (entry.from === "client") {
      lastSent.set(entry.channel, entry)
      const earlier = refused.get(keyOf(entry))
      if (earlier !== undefined) repeated.add(earlier)
    } else if (sent !== undefined && (entry.status === 401 || entry.status === 403)) {
      refusals.set(sent, entry)
      refused.set(keyOf(sent), sent)
    }
  }

  let current = grant(hadCredentials)
  let owed = 0
  const renewable: Credentials.Credentials = {
    current: Effect.sync(() => current),
    renew: (stale) => Effect.sync(() => (owed === 0 ? stale : (owed--, (current = grant(true))))),
    untimed: (effect) => effect
  }
  return {
    play: (sent) => {
      if (repeated.has(sent)) owed++
      return refusals.get(sent)
    },
    renewable: repeated.size > 0 ? renewable : undefined
  }
}
