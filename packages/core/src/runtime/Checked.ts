/** Typed handlers and answers as untyped ones, which check their params first. */
import type { RpcError } from "../protocol/Errors.ts"
import type { JsonObject } from "../protocol/JsonRpc.ts"
import * as Outline from "../protocol/shapes/Outline.ts"

type Untyped<Context, Out> = (params: JsonObject, context: Context) => Out

/** `refuse` turns the error for bad params into what such a function would have given. */
export const all = <Context, Out>(
  typed: Readonly<Record<string, ((params: never, context: never) => Out) | undefined>>,
  refuse: (error: RpcError) => Out
): Record<string, Untyped<Context, Out>> => {
  // The methods of a class are not among its keys.
  const methods = [...Object.keys(typed), ...Outline.methods]
  return Object.fromEntries(
    methods.flatMap((method) => {
      const run = (typed[method] as Untyped<Context, Out> | undefined)?.bind(typed)
      if (run === undefined) return []
      const checked: Untyped<Context, Out> = (given, context) => {
        const params = Outline.paramsOf(method, given)
        return params._tag === "Success" ? run(params.success, context) : refuse(params.failure)
      }
      return [[method, checked]]
    })
  )
}
