/** Remembers which version a server settled on, so that the next client of it can skip the probe. */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"

/** A store of versions by server. Keys are hashes. It never fails: a store that is in trouble costs a probe. */
export interface VerdictStore {
  /** The version stored for a server, unless it has expired. */
  readonly get: (key: string) => Effect.Effect<string | undefined>
  /** Stores a server's version, to expire after `ttlMs`. */
  readonly set: (key: string, version: string, ttlMs: number) => Effect.Effect<void>
  /** Forgets a server. */
  readonly remove: (key: string) => Effect.Effect<void>
}

/** The service. Without a layer, a verdict lives as long as its client. */
export const VerdictStore: Context.Service<VerdictStore, VerdictStore> = Context.Service("mcp-negotiate/VerdictStore")

/** A store in memory, for clients in one process. Past `capacity` servers, the oldest entry goes. */
export const layerMemory = (capacity = 1000): Layer.Layer<VerdictStore> =>
  Layer.sync(VerdictStore, () => {
    const entries = new Map<string, { readonly version: string; readonly expires: number }>()
    return {
      get: (key) =>
        Effect.map(Clock.currentTimeMillis, (now) => {
          const entry = entries.get(key)
          return entry !== undefined && now < entry.expires ? entry.version : undefined
        }),
      set: (key, version, ttlMs) =>
        Effect.map(Clock.currentTimeMillis, (now) => {
          entries.delete(key)
          entries.set(key, { version, expires: now + ttlMs })
          for (const oldest of entries.keys()) {
            if (entries.size <= capacity) break
            entries.delete(oldest)
          }
        }),
      remove: (key) => Effect.sync(() => void entries.delete(key))
    }
  })
