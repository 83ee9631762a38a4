/** How `Wrap.headers` reaches a stream transport that has HTTP underneath. Such a transport reads this in `open`. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { Headers } from "../protocol/Headers.ts"
import type { TransportError } from "../services/Transport.ts"

export const AddedHeaders: Context.Reference<Effect.Effect<Headers, TransportError>> = Context.Reference<
  Effect.Effect<Headers, TransportError>
>("mcp-negotiate/AddedHeaders", { defaultValue: () => Effect.succeed({}) })
