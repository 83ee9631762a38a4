/** One server's entry in the `VerdictStore`, if there is a store and the transport has a key. */
import * as Effect from "effect/Effect"
import * as Hex from "effect/encoding/Hex"
import * as RealWork from "../runtime/RealWork.ts"
import type { VerdictStore } from "../services/VerdictStore.ts"

export interface Memory {
  readonly recall: Effect.Effect<string | undefined>
  readonly remember: (version: string) => Effect.Effect<void>
  readonly forget: Effect.Effect<void>
}

const none: Memory = { recall: Effect.succeed(undefined), remember: () => Effect.void, forget: Effect.void }

export const make = (
  store: VerdictStore | undefined,
  key: string | undefined,
  ttlMs: number
): Effect.Effect<Memory> => {
  if (store === undefined || key === undefined) return Effect.succeed(none)
  // Commands and URL paths carry tokens, so the store sees only a hash.
  const digest = RealWork.run(() => crypto.subtle.digest("SHA-256", new TextEncoder().encode(key)))
  return Effect.map(digest, (bytes) => {
    const hash = Hex.encode(new Uint8Array(bytes))
    return {
      recall: Effect.suspend(() => store.get(hash)),
      remember: (version) => Effect.suspend(() => store.set(hash, version, ttlMs)),
      forget: Effect.suspend(() => store.remove(hash))
    }
  })
}
