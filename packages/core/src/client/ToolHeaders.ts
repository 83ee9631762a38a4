/** Which of each tool's arguments a modern client mirrors into headers, as learnt from `tools/list`. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { fieldsOf, quote } from "../protocol/Envelope.ts"
import type { Headers } from "../protocol/Headers.ts"
import type { JsonObject } from "../protocol/JsonRpc.ts"
import * as ParamHeaders from "../protocol/translate/ParamHeaders.ts"
import * as Log from "../runtime/Log.ts"

export interface ToolHeaders {
  /** Learns from a page of tools, and returns it without those whose annotations are invalid. */
  readonly learn: (page: JsonObject) => Effect.Effect<JsonObject>
  readonly forCall: (params: JsonObject | undefined) => Headers | undefined
}

/** A server that keeps inventing tools must not grow this for ever. A forgotten tool costs one more listing. */
const capacity = 10_000

export const make = (): ToolHeaders => {
  const byTool = new Map<unknown, ReadonlyArray<ParamHeaders.Binding>>()
  return {
    learn: Effect.fnUntraced(function* (page) {
      if (!Array.isArray(page.tools)) return page
      if (byTool.size > capacity) byTool.clear()
      const tools: Array<unknown> = []
      for (const tool of page.tools as ReadonlyArray<unknown>) {
        const { name } = fieldsOf(tool)
        const bindings = ParamHeaders.bindingsOf(fieldsOf(tool))
        byTool.delete(name)
        if (Result.isFailure(bindings)) yield* Log.warning(`Left out the tool ${quote(name)}: ${bindings.failure}`)
        else tools.push(tool)
        if (Result.isSuccess(bindings) && bindings.success.length > 0) byTool.set(name, bindings.success)
      }
      return tools.length === page.tools.length ? page : { ...page, tools }
    }),
    forCall: (params) => {
      const bindings = byTool.get(params?.name)
      return bindings && ParamHeaders.headersFor(bindings, params?.arguments)
    }
  }
}
