/** Which arguments of each tool must be mirrored in headers. The server learns it from its own `tools/list` handler. */
import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { RpcError } from "../protocol/Errors.ts"
import { Code, type JsonObject } from "../protocol/JsonRpc.ts"
import * as ToolIndex from "../runtime/ToolIndex.ts"

type ByTool = ToolIndex.ToolIndex

export interface ToolBindings {
  /** A caller's tools, if they were listed lately. Callers may be shown different ones. */
  readonly known: (caller: string | undefined) => ByTool | undefined
  readonly load: (
    caller: string | undefined,
    list: (params: JsonObject) => Effect.Effect<JsonObject, unknown>
  ) => Effect.Effect<ByTool, unknown>
  /** Takes in a page that a client was sent, so that the two never disagree about a tool. */
  readonly note: (caller: string | undefined, page: JsonObject) => void
  readonly clear: () => void
}

const callers = 1000

export const make = (clock: Clock.Clock): ToolBindings => {
  let byCaller = new Map<string | undefined, { readonly byTool: ByTool; readonly expires: number }>()
  return {
    known: (caller) => {
      const entry = byCaller.get(caller)
      return entry !== undefined && clock.currentTimeMillisUnsafe() < entry.expires ? entry.byTool : undefined
    },
    load: Effect.fnUntraced(function* (caller, list) {
      // If the tools change while they are being listed, this map is no longer the one in use.
      const into = byCaller
      const byTool: ByTool = new Map()
      yield* Effect.catchIf(
        ToolIndex.load(byTool, list),
        (error) => error instanceof RpcError && error.code === Code.MethodNotFound,
        () => Effect.void
      )
      if (into.size >= callers) into.clear()
      into.set(caller, { byTool, expires: clock.currentTimeMillisUnsafe() + ToolIndex.freshMs })
      return byTool
    }),
    note: (caller, page) => {
      const entry = byCaller.get(caller)
      if (entry !== undefined) ToolIndex.learn(entry.byTool, page)
    },
    clear: () => {
      byCaller = new Map()
    }
  }
}
