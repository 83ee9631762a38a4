/** Which arguments of each tool must be mirrored in headers. The server learns it from its own `tools/list` handler. */
import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { fieldsOf } from "../protocol/Envelope.ts"
import { RpcError } from "../protocol/Errors.ts"
import { Code, type JsonObject } from "../protocol/JsonRpc.ts"
import * as ParamHeaders from "../protocol/translate/ParamHeaders.ts"

type ByTool = Map<unknown, ReadonlyArray<ParamHeaders.Binding>>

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

/** Tools may change without a notification. */
const freshMs = 60_000
const callers = 1000
const pages = 1000

const learn = (byTool: ByTool, { tools }: JsonObject): void => {
  for (const tool of Array.isArray(tools) ? tools.map(fieldsOf) : []) {
    const bindings = Result.getOrElse(ParamHeaders.bindingsOf(tool), () => [])
    if (bindings.length > 0) byTool.set(tool.name, bindings)
    else byTool.delete(tool.name)
  }
}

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
      let cursor: unknown
      for (let count = 0; count === 0 || (typeof cursor === "string" && count < pages); count++) {
        const page: JsonObject = yield* Effect.catchIf(
          list(cursor === undefined ? {} : { cursor }),
          (error) => error instanceof RpcError && error.code === Code.MethodNotFound,
          () => Effect.succeed({})
        )
        learn(byTool, page)
        cursor = page.nextCursor
      }
      if (into.size >= callers) into.clear()
      into.set(caller, { byTool, expires: clock.currentTimeMillisUnsafe() + freshMs })
      return byTool
    }),
    note: (caller, page) => {
      const entry = byCaller.get(caller)
      if (entry !== undefined) learn(entry.byTool, page)
    },
    clear: () => {
      byCaller = new Map()
    }
  }
}
