/** What one replica tells the others when a message lands away from the request or stream that it concerns. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import type * as JsonRpc from "../protocol/JsonRpc.ts"
import type { Limits } from "../protocol/Limits.ts"
import * as Log from "../runtime/Log.ts"
import * as Seal from "../runtime/Seal.ts"
import type { Replicas, StoreUnavailable } from "../services/SessionStore.ts"

export type Signal =
  | { readonly _tag: "Publish"; readonly notification: JsonRpc.Notification; readonly session?: string | undefined }
  | { readonly _tag: "Cancel"; readonly session: string; readonly id: unknown }
  | { readonly _tag: "Answer"; readonly session: string; readonly response: JsonRpc.Response }
  /** The session has a new GET stream, and a notification goes to one stream only. */
  | { readonly _tag: "Streaming"; readonly session: string }
  | { readonly _tag: "End"; readonly session: string }

export type Broadcast = (signal: Signal) => Effect.Effect<void, StoreUnavailable>

// Replicas of different releases meet during a deployment, so what a later one sends is skipped, not misread.
const decode = (text: string): { readonly from: string; readonly signal: unknown } | undefined => {
  const value = Result.getOrUndefined(Result.try((): unknown => JSON.parse(text)))
  if (!Predicate.isObject(value) || value.format !== 1 || typeof value.from !== "string") return undefined
  return "signal" in value ? { from: value.from, signal: value.signal } : undefined
}

/** Longer than replicas' clocks can be apart. */
const sealedMs = 24 * 3_600_000

/**
 * Starts to receive the other replicas' signals, and returns the way to send ours. With a secret they are sealed,
 * because they hold session ids and clients' answers.
 */
export const connect = (
  replicas: Replicas,
  from: string,
  secret: string | undefined,
  limits: Limits,
  onSignal: (signal: Signal) => Effect.Effect<void>
): Effect.Effect<Broadcast, never, Scope.Scope> => {
  const seal = secret ? Seal.make<Signal>(secret, sealedMs) : undefined
  let warned = false
  const foreign = Effect.suspend(() => {
    if (warned) return Effect.void
    warned = true
    return Log.warning("Another replica's messages are skipped. Give every replica the same secret.")
  })

  const open = (signal: unknown, sender: string): Effect.Effect<void> => {
    if (seal === undefined) return typeof signal === "string" ? foreign : onSignal(signal as Signal)
    return Effect.matchEffect(seal.open(signal, sender), { onSuccess: onSignal, onFailure: () => foreign })
  }

  const onText = (text: string): Effect.Effect<void> => {
    const envelope = decode(text)
    if (envelope === undefined || envelope.from === from) return Effect.void
    return Effect.catchCause(
      Effect.suspend(() => open(envelope.signal, envelope.from)),
      (cause) => Log.error("Another replica's message could not be handled.", cause)
    )
  }

  const send = (signal: unknown): ReturnType<Broadcast> =>
    replicas.broadcast(JSON.stringify({ format: 1, from, signal }))
  // Sealing thousands at once would leave no time to hear from the store, which would then count as down.
  const turns = Semaphore.makeUnsafe(1)
  return Effect.as(replicas.receive(onText, limits), (signal) =>
    seal === undefined ? send(signal) : Effect.flatMap(turns.withPermit(seal.close(signal, from)), send)
  )
}
