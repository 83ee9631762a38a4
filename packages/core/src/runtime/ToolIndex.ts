/** What must be known of a tool before it is called, as read from `tools/list`. Most tools need no entry. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { fieldsOf } from "../protocol/Envelope.ts"
import type { Headers } from "../protocol/Headers.ts"
import { Code, type ErrorObject, type JsonObject } from "../protocol/JsonRpc.ts"
import * as Tasks from "../protocol/Tasks.ts"
import { itemsOf } from "../protocol/translate/Edit.ts"
import * as ParamHeaders from "../protocol/translate/ParamHeaders.ts"

interface Entry {
  /** The arguments that are mirrored in headers. */
  readonly bindings: ReadonlyArray<ParamHeaders.Binding>
  readonly needsTask: boolean
}

/** By the tool's name. */
export type ToolIndex = Map<unknown, Entry>

/** How long an index is trusted. Tools may change without a notification. */
export const freshMs = 60_000

const pages = 1000

/** Takes in one page of tools. */
export const learn = (index: ToolIndex, { tools }: JsonObject): void => {
  for (const tool of itemsOf(tools).map(fieldsOf)) {
    const bindings = Result.getOrElse(ParamHeaders.bindingsOf(tool), () => [])
    const needsTask = Tasks.isRequiredBy(tool)
    if (bindings.length > 0 || needsTask) index.set(tool.name, { bindings, needsTask })
    else index.delete(tool.name)
  }
}

/** Takes in every page. */
export const load = <E>(
  index: ToolIndex,
  list: (params: JsonObject) => Effect.Effect<JsonObject, E>
): Effect.Effect<void, E> =>
  Effect.gen(function* () {
    let cursor: unknown
    for (let count = 0; count === 0 || (typeof cursor === "string" && count < pages); count++) {
      const page: JsonObject = yield* list(cursor === undefined ? {} : { cursor })
      learn(index, page)
      cursor = page.nextCursor
    }
  })

/** The error for a call whose `Mcp-Param-*` headers disagree with its arguments, if they do. */
export const mismatch = (
  index: ToolIndex | undefined,
  params: JsonObject | undefined,
  headers: Headers
): ErrorObject | undefined => {
  const bindings = index?.get(params?.name)?.bindings
  const fault = bindings && ParamHeaders.mismatch(bindings, params?.arguments, headers)
  return fault === undefined ? undefined : { code: Code.HeaderMismatch, message: `Header mismatch: ${fault}` }
}
