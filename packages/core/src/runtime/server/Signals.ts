/** What one replica tells the others when a message lands away from the request or stream that it concerns. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type * as JsonRpc from "../../protocol/JsonRpc.ts"
import type { Replicas, StoreUnavailable } from "../SessionStore.ts"

export type Signal =
  | { readonly _tag: "Publish"; readonly notification: JsonRpc.Notification; readonly session?: string | undefined }
  | { readonly _tag: "Cancel"; readonly session: string; readonly id: unknown }
  | { readonly _tag: "Answer"; readonly session: string; readonly response: JsonRpc.Response }
  /** The session has a new GET stream, and a notification goes to one stream only. */
  | { readonly _tag: "Streaming"; readonly session: string }
  | { readonly _tag: "End"; readonly session: string }

export type Broadcast = (signal: Signal) => Effect.Effect<void, StoreUnavailable>

// Replicas of different releases meet during a deployment, so what a later one sends is skipped, not misread.
const decode = Schema.decodeUnknownOption(
  Schema.fromJsonString(Schema.Struct({ format: Schema.Literal(1), from: Schema.String, signal: Schema.Unknown }))
)

/** Starts to receive the other replicas' signals, and returns the way to send ours. */
export const connect = (
  replicas: Replicas,
  from: string,
  onSignal: (signal: Signal) => Effect.Effect<void>
): Effect.Effect<Broadcast, never, Scope.Scope> => {
  const onText = (text: string): Effect.Effect<void> => {
    const envelope = Option.getOrUndefined(decode(text))
    if (envelope === undefined || envelope.from === from) return Effect.void
    return Effect.ignoreCause(
      Effect.suspend(() => onSignal(envelope.signal as Signal)),
      { log: "Warn" }
    )
  }
  return Effect.as(replicas.receive(onText), (signal) =>
    replicas.broadcast(JSON.stringify({ format: 1, from, signal }))
  )
}
