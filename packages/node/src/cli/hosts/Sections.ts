/** Where in a file the servers are, and which of them the file switches off. Each throws `UsageError`. */
import { basename } from "node:path"
import * as Predicate from "effect/Predicate"
import type { JsonObject } from "mcp-negotiate"
import { fieldsOf } from "../../Json.ts"
import { UsageError } from "../Arguments.ts"

export interface Listed {
  readonly name: string
  readonly value: unknown
  /** Set if the file holds the servers of several projects. */
  readonly project?: string
  readonly off?: boolean
}

export type Sections = (root: JsonObject, file: string) => ReadonlyArray<Listed>

const listed = (servers: unknown, file: string): ReadonlyArray<Listed> => {
  if (Array.isArray(servers)) throw new UsageError(`The servers in ${file} must be an object by name, not a list.`)
  return Object.entries(fieldsOf(servers)).map(([name, value]) => ({ name, value }))
}

/** Other settings have a `command` or a `url` too, such as a status line or a repository. */
const looksLikeServer = (value: unknown): boolean => {
  const { type = "stdio", command, url, serverUrl, httpUrl } = fieldsOf(value)
  const address = url ?? serverUrl ?? httpUrl
  return (
    typeof type === "string" &&
    /^(stdio|local|remote|sse|ws|.*http)$/i.test(type.trim()) &&
    (typeof command === "string" ||
      Array.isArray(command) ||
      (typeof address === "string" && /^\s*((https?|wss?|unix|pipe):|\$?\{)/i.test(address)))
  )
}

export const under =
  (key: string): Sections =>
  (root, file) =>
    listed(root[key], file)

/** Gemini CLI's lists count wherever the file is: a copy of its settings must not start what they exclude. */
const gated = (servers: ReadonlyArray<Listed>, root: JsonObject, file: string): ReadonlyArray<Listed> => {
  const fold = (name: string): string => name.trim().toLowerCase()
  const names = (key: string): ReadonlyArray<string> => {
    const list = fieldsOf(root.mcp)[key] ?? []
    if (Array.isArray(list) && list.every(Predicate.isString)) return list.map(fold)
    throw new UsageError(`"mcp.${key}" in ${file} must be a list of names.`)
  }
  const [allowed, excluded] = [names("allowed"), names("excluded")]
  const isBarred = (name: string): boolean => excluded.includes(name) || (allowed.length > 0 && !allowed.includes(name))
  return servers.map((server) => ({ ...server, off: isBarred(fold(server.name)) }))
}

/** The sections of Claude Desktop, Claude Code, Cursor, Gemini CLI and VS Code, which people mix in one file. */
export const usual: Sections = (root, file) => {
  const { servers: nested } = fieldsOf(root.mcp)
  const shared = [root.mcpServers, root.servers, looksLikeServer(nested) ? {} : nested, root["mcp.servers"]].flatMap(
    (servers) => listed(servers, file)
  )
  return [
    // In opencode's file, which has none of these, "mcp" holds servers and no lists.
    ...(shared.length === 0 ? [] : gated(shared, root, file)),
    // Claude Code keeps each project's own servers in the user's file.
    ...Object.entries(fieldsOf(root.projects)).flatMap(([project, settings]) => {
      const { mcpServers, disabledMcpServers: off } = fieldsOf(settings)
      const isOff = (name: string): boolean => Array.isArray(off) && off.includes(name)
      return listed(mcpServers, file).map((server) => ({ ...server, project, off: isOff(server.name) }))
    })
  ]
}

/** Other hosts keep plain settings under the same key. */
export const underMcp: Sections = (root, file) =>
  Object.values(fieldsOf(root.mcp)).some(looksLikeServer) ? listed(root.mcp, file) : []

/** A command will be run, so nothing else may be in the file, unless its name says that it is about MCP. */
export const bare: Sections = (root, file) => {
  const all = listed(root, file).filter(({ name }) => name !== "$schema")
  const servers = all.filter(({ value }) => looksLikeServer(value))
  const isMap = servers.length === all.length || (servers.length > 0 && /mcp/i.test(basename(file)))
  return isMap ? all.filter(({ value }) => Predicate.isObject(value)) : []
}
