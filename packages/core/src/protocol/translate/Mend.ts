/**
 * Slips of serialisers that lenient clients survive and strict ones reject: `null` for a member that is absent, and `[]`
 * for an empty object. Only members that the specification defines are mended, since only there is the meaning certain.
 */
import type { JsonObject } from "../JsonRpc.ts"
import { mapValues, omit, set, within } from "./Edit.ts"

interface Shape {
  /** Members that may be absent, and may not be null. */
  readonly optional?: ReadonlyArray<string>
  /** Members that hold an object, and may not be null. */
  readonly objects?: Readonly<Record<string, Shape>>
  /** Members that hold a list of objects. */
  readonly lists?: Readonly<Record<string, Shape>>
  /** Whether every member holds an object, under a name of the peer's choice. */
  readonly isTable?: boolean
  /** What says nothing, if `{}` is not valid. */
  readonly empty?: JsonObject
  /** Whether it may not be absent either. */
  readonly isRequired?: boolean
}

const isEmptyList = (value: unknown): boolean => Array.isArray(value) && value.length === 0

const mend = (body: JsonObject, { optional = [], objects = {}, lists = {}, isTable }: Shape): JsonObject => {
  if (isTable) return mapValues(body, (value) => (isEmptyList(value) ? {} : value))
  let mended = body
  for (const key of Object.keys(body)) {
    const value = body[key]
    const object = Object.hasOwn(objects, key) ? objects[key] : undefined
    const inner = object ?? (Object.hasOwn(lists, key) ? lists[key] : undefined)
    if (object !== undefined && isEmptyList(value)) mended = set(mended, key, object.empty ?? {})
    else if (value === null && (object !== undefined || optional.includes(key))) {
      mended = object?.isRequired ? set(mended, key, object.empty) : omit(mended, [key])
    } else if (inner !== undefined) mended = within(mended, key, (member) => mend(member, inner))
  }
  return mended
}

const open: Shape = {}
const table: Shape = { isTable: true }
const annotations: Shape = { optional: ["audience", "priority", "lastModified"] }
const icons: Shape = { optional: ["mimeType", "sizes", "theme"] }

/** Whatever has a name: a resource, a link, a template, a prompt, an argument or an implementation. */
const named = (optional: ReadonlyArray<string>, { objects, lists }: Shape = {}): Shape => ({
  optional: ["title", "description", "icons", ...optional],
  objects: { _meta: open, annotations, ...objects },
  lists: { icons, ...lists }
})

const contents: Shape = { optional: ["mimeType", "text", "blob"], objects: { _meta: open } }
const resource = named(["mimeType", "size"])
const block = named(["mimeType", "size"], { objects: { resource: contents } })
const schema: Shape = { optional: ["required", "$schema"], objects: { properties: table }, empty: { type: "object" } }
const hints = ["title", "readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"]
const tool = named([], {
  objects: {
    inputSchema: { ...schema, isRequired: true },
    outputSchema: schema,
    annotations: { optional: hints },
    execution: { optional: ["taskSupport"] }
  }
})

const flags: Shape = { optional: ["listChanged", "subscribe"] }
const holding = (...names: ReadonlyArray<string>): Shape => ({
  objects: Object.fromEntries(names.map((name) => [name, open]))
})

const declared: Shape = {
  objects: {
    experimental: table,
    extensions: table,
    logging: open,
    completions: open,
    tools: flags,
    prompts: flags,
    resources: flags,
    roots: flags,
    sampling: holding("context", "tools"),
    elicitation: holding("form", "url"),
    tasks: { objects: { list: open, cancel: open, requests: { objects: { tools: holding("call") } } } }
  }
}

const result = (optional: ReadonlyArray<string>, { objects, lists }: Shape = {}): Shape => ({
  optional,
  objects: { _meta: open, ...objects },
  lists
})
const page = (key: string, item: Shape): Shape => result(["nextCursor"], { lists: { [key]: item } })
const description = result(["instructions"], { objects: { capabilities: declared, serverInfo: named(["websiteUrl"]) } })

const results: ReadonlyMap<string, Shape> = new Map([
  ["initialize", description],
  ["server/discover", description],
  ["tools/list", page("tools", tool)],
  ["prompts/list", page("prompts", named(["arguments"], { lists: { arguments: named(["required"]) } }))],
  ["resources/list", page("resources", resource)],
  ["resources/templates/list", page("resourceTemplates", resource)],
  ["tasks/list", page("tasks", { optional: ["statusMessage", "pollInterval"] })],
  ["tools/call", result(["isError"], { lists: { content: block } })],
  ["prompts/get", result(["description"], { lists: { messages: { objects: { content: block } } } })],
  ["resources/read", result([], { lists: { contents } })],
  ["completion/complete", result([], { objects: { completion: { optional: ["total", "hasMore"] } } })]
])

/** A server's result. Where structured content may be any value, `null` is one. */
export const resultOf = (method: string, body: JsonObject, anySchema: boolean): JsonObject => {
  const shape = results.get(method)
  if (shape === undefined) return body
  const isAbsent = method === "tools/call" && !anySchema && body.structuredContent === null
  return mend(isAbsent ? omit(body, ["structuredContent"]) : body, shape)
}

/** A client's or a server's capabilities. */
export const capabilities = (body: JsonObject): JsonObject => mend(body, declared)
