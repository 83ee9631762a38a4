/** The words of OpenTelemetry's semantic conventions for MCP, as of their version 1.41.1. */
import type { Id, JsonObject } from "../protocol/JsonRpc.ts"

export type Attributes = Record<string, string | number | undefined>

/** The side of a request. A server that asks its client a question is that request's client. */
export type Role = "client" | "server"

/** How a request failed: the code of its JSON-RPC error, or a word of ours. Undefined if it did not. */
export type ErrorType = number | string | undefined

export const other = "_OTHER"

export const duration = {
  nameFor: (role: Role): string => `mcp.${role}.operation.duration`,
  description: "The time from a request to its response",
  unit: "s",
  boundaries: [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300]
}

const standard =
  /^(initialize|ping|server\/discover|tools\/(list|call)|prompts\/(list|get)|resources\/(list|read|(un)?subscribe|templates\/list)|completion\/complete|logging\/setLevel|subscriptions\/listen|tasks\/(get|list|result|update|cancel)|elicitation\/create|roots\/list|sampling\/createMessage)$/

export const isStandard = (method: string): boolean => standard.test(method)

/** A copy, because a slice would keep the whole of a peer's message alive for as long as the span. */
export const clip = (text: string, length = 128): string => text.slice(0, length).split("").join("")

const targetKeys: ReadonlyMap<string, string> = new Map([
  ["tools/call", "gen_ai.tool.name"],
  ["prompts/get", "gen_ai.prompt.name"]
])

/** The tool or the prompt that a request is for. */
export const targetOf = (method: string, params: JsonObject | undefined): string | undefined =>
  targetKeys.has(method) && typeof params?.name === "string" ? clip(params.name) : undefined

export const ofMethod = (method: string, target: string | undefined): Attributes => ({
  "mcp.method.name": method,
  "gen_ai.operation.name": method === "tools/call" ? "execute_tool" : undefined,
  [targetKeys.get(method) ?? "gen_ai.tool.name"]: target
})

export const ofId = (id: Id): Attributes => ({ "jsonrpc.request.id": clip(String(id)) })

/** Without the user, the query and the fragment, which may hold a credential, and without the content of `data:`. */
export const ofResource = (method: string, params: JsonObject | undefined): Attributes => {
  if (!method.startsWith("resources/") || typeof params?.uri !== "string") return {}
  const bare = params.uri
    .replace(/[?#].*/s, "")
    .replace(/^([^/]*\/\/)[^/]*@/, "$1")
    .replace(/^(data:).*/is, "$1")
  return { "mcp.resource.uri": clip(bare, 512) }
}

const protocols: ReadonlyMap<string | undefined, string> = new Map([
  ["http", "http"],
  ["sse", "http"],
  ["websocket", "websocket"]
])

/** From a transport's name, if that is known. */
export const ofNetwork = (transport: string | undefined): Attributes => ({
  "network.transport": protocols.has(transport) ? "tcp" : transport === "stdio" ? "pipe" : undefined,
  "network.protocol.name": protocols.get(transport)
})

/** From a transport's key, if that is a URL. */
export const ofServer = (key = ""): Attributes => {
  const [, secure, host, port] = /^(?:http|ws)(s?):\/\/(\[[^\]]*\]|[^/:@]+)(?::(\d+))?(?:\/|$)/.exec(key) ?? []
  return {
    "server.address": host?.replace(/^\[|\]$/g, ""),
    "server.port": host === undefined ? undefined : Number(port ?? (secure ? 443 : 80))
  }
}

export const ofError = (type: ErrorType): Attributes => ({
  "error.type": type?.toString(),
  "rpc.response.status_code": typeof type === "number" ? String(type) : undefined
})

export const ofResult = (result: JsonObject | undefined): ErrorType =>
  result?.isError === true ? "tool_error" : undefined
