/** The tool that every scenario calls, put beside a server's own tools. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { type JsonObject, RpcError, type Server } from "mcp-negotiate"

const tool = {
  name: "echo",
  inputSchema: { type: "object", properties: { text: { type: "string" } }, required: ["text"] }
}

const isEcho = (named: unknown): boolean => Predicate.isObject(named) && named.name === tool.name
const isUnknownMethod = (error: unknown): boolean => error instanceof RpcError && error.code === -32601

/** A server's handlers and capabilities with `echo` added, in the place of any tool of that name. */
export const addTo = (
  { handlers = {}, capabilities }: Partial<Server.Options>,
  onRun: (text: string) => void
): Pick<Server.Options, "handlers" | "capabilities"> => {
  const { "*": rest, "tools/call": ownCall = rest, "tools/list": ownList = rest } = handlers
  const hasTools = "tools/call" in handlers || "tools/list" in handlers || capabilities?.tools !== undefined

  const call: Server.Handler = (params, context) =>
    ownCall !== undefined && !isEcho(params)
      ? ownCall(params, context)
      : Effect.sync(() => {
          const { text } = params.arguments as { readonly text: string }
          onRun(text)
          return { content: [{ type: "text", text }] }
        })

  // A listing that fails takes modern HTTP calls with it, since their headers are checked against it. That is a
  // server's own fault only if it has tools.
  const ownPage: Server.Handler = (params, context) =>
    Effect.catchCause(
      Effect.suspend(() => ownList?.(params, context) ?? Effect.succeed({})),
      (cause) => (hasTools ? Effect.failCause(cause) : Effect.succeed({}))
    ).pipe(Effect.catchIf(isUnknownMethod, () => Effect.succeed({})))

  const list: Server.Handler = (params, context) =>
    Effect.map(ownPage(params, context), (page): JsonObject => {
      const own: Array<unknown> = Array.isArray(page.tools) ? page.tools.filter((listed) => !isEcho(listed)) : []
      return { ...page, tools: params.cursor === undefined ? [...own, tool] : own }
    })

  return {
    handlers: { ...handlers, "tools/call": call, "tools/list": list },
    capabilities: capabilities && { tools: {}, ...capabilities }
  }
}
