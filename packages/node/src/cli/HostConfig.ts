/** The servers in a host's configuration file. No message here repeats a value, because any may be a credential. */
import { readFileSync } from "node:fs"
import { homedir } from "node:os"
import { basename, dirname, resolve, sep } from "node:path"
import { parseEnv } from "node:util"
import * as Json5 from "effect/encoding/Json5"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import type { JsonObject } from "mcp-negotiate"
import { fieldsOf } from "../Json.ts"
import { UsageError } from "./Arguments.ts"
import type { Target } from "./Target.ts"
import { placeholder, valueOf, type Variables } from "./Variables.ts"

/** One server of the file: how to reach it, why that cannot be told, or that it is switched off. */
export type Entry = { readonly name: string } & (
  | { readonly _tag: "Server"; readonly target: Target }
  | { readonly _tag: "Invalid"; readonly message: string }
  | { readonly _tag: "Disabled" }
)

const atHome = (path: string): string => path.replace(/^~(?=[/\\]|$)/, homedir)

const readText = (path: string): string => {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(path))
  } catch (cause) {
    const { code = "" } = cause as NodeJS.ErrnoException
    const problems: Variables = {
      ENOENT: "does not exist",
      EISDIR: "is a folder, not a file",
      ERR_ENCODING_INVALID_ENCODED_DATA: "is not UTF-8 text. Save it as UTF-8"
    }
    throw new UsageError(`${path} ${problems[code] ?? `cannot be read (${code})`}.`)
  }
}

/** Resolves the placeholders of Claude Code, Cursor and VS Code, and names one that it cannot. */
const expand = (text: string, where: string, folder: string, env: Variables): string =>
  text.replaceAll(placeholder, (_, inside: string) => {
    const places = new Map([
      ["workspaceFolder", folder],
      ["workspaceRoot", folder],
      ["workspaceFolderBasename", basename(folder)],
      ["userHome", homedir()],
      ["pathSeparator", sep],
      ["/", sep]
    ])
    const place = places.get(inside)
    if (place !== undefined) return place
    const value = valueOf(inside, where, env)
    if (value !== undefined) return value
    const shown = /^\w+:[\w.-]{1,64}$/.test(inside) ? `\${${inside}}` : "a ${…} placeholder"
    throw new UsageError(`${where} uses ${shown}, which only the host can fill in. Use \${env:NAME} in its place.`)
  })

const targetOf = (entry: JsonObject, folder: string): Target => {
  const text = (value: unknown, where: string, env: Variables = process.env): string => {
    if (typeof value === "number" || typeof value === "boolean") return String(value)
    if (typeof value === "string") return expand(value, where, folder, env)
    throw new UsageError(`${where} must be a string.`)
  }
  const path = (key: string): string => resolve(folder, atHome(text(entry[key], `"${key}"`).trim()))
  const table = (key: string, env?: Variables): Record<string, string> => {
    const value = entry[key] ?? {}
    if (!Predicate.isObject(value)) throw new UsageError(`"${key}" must be an object of names and values.`)
    const given = Object.entries(value).filter(([, value]) => value !== null)
    // A name that is more than a word may be a whole pasted header.
    const where = (name: string): string => (/^[\w-]+$/.test(name) ? `"${key}.${name}"` : `A value in "${key}"`)
    return Object.fromEntries(given.map(([name, value]) => [name, text(value, where(name), env)]))
  }

  const type = entry.type ?? entry.transport
  const kind = typeof type === "string" ? type.trim().toLowerCase() : ""
  if (!/^(|stdio|local|remote|sse|(streamable[-_]?)?http)$/.test(kind)) {
    throw new UsageError(`"type" must be stdio, http or sse to be checked.`)
  }
  const urlKey = ["url", "serverUrl", "httpUrl"].find((key) => entry[key])
  if (kind === "" && urlKey && entry.command)
    throw new UsageError(`It has a "command" and a "url". Keep one, or add a "type".`)

  if (kind === "" ? urlKey !== undefined : kind !== "stdio" && kind !== "local") {
    if (urlKey === undefined) throw new UsageError(`Its "type" needs a "url".`)
    const url = text(entry[urlKey], `"${urlKey}"`).trim()
    if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) {
      throw new UsageError(`"${urlKey}" must be a URL that starts with http:// or https://.`)
    }
    const headers = table("headers")
    // Most often a no-break space or a curly quote that came with a pasted token, which would only earn a 401.
    if (Object.values(headers).some((value) => /[^\t -~]/.test(value.trim()))) {
      throw new UsageError(`A value in "headers" holds a line break or a character outside ASCII.`)
    }
    return { url: new URL(url), headers }
  }

  if (!entry.command) throw new UsageError(kind === "" ? `It needs a "command" or a "url".` : `It needs a "command".`)
  const args = entry.args ?? []
  if (!Array.isArray(args)) throw new UsageError(`"args" must be a list, with one string for each argument.`)
  const env = { ...(entry.envFile ? parseEnv(readText(path("envFile"))) : {}), ...table("env") }
  // Wrappers such as mcp-remote fill in their arguments from the environment that the entry gives them.
  const visible = { ...process.env, ...env }
  return {
    command: atHome(text(entry.command, `"command"`, visible).trim()),
    args: args.map((arg, index) => text(arg, `"args[${index}]"`, visible)),
    env,
    cwd: entry.cwd ? path("cwd") : folder
  }
}

const entryOf = (name: string, value: unknown, folder: string): Entry => {
  if (!Predicate.isObject(value)) return { _tag: "Invalid", name, message: "It must be an object." }
  const says = (flag: unknown, word: string): boolean =>
    JSON.stringify(flag)?.replaceAll('"', "").toLowerCase() === word
  if (says(value.disabled, "true") || says(value.enabled, "false")) return { _tag: "Disabled", name }
  try {
    return { _tag: "Server", name, target: targetOf(value, folder) }
  } catch (cause) {
    if (cause instanceof UsageError) return { _tag: "Invalid", name, message: cause.message }
    throw cause
  }
}

/** The project that a file belongs to. A user's own file belongs to whichever one is open: the current folder. */
const folderOf = (file: string): string => {
  const inSettings = [".vscode", ".cursor"].includes(basename(dirname(file)))
  const project = inSettings ? dirname(dirname(file)) : basename(file) === ".mcp.json" ? dirname(file) : undefined
  return project === undefined || project === homedir() ? process.cwd() : project
}

/** Reads a file. Throws `UsageError` if it cannot be read or names no server; a bad entry is only `Invalid`. */
export const read = (given: string): ReadonlyArray<Entry> => {
  const file = resolve(atHome(given))
  // Effect's Jsonc refuses the trailing commas that editors allow in these files. JSON5 is a superset that has them.
  const content = readText(file)
  const parsed = Json5.parse(content)
  if (content.trim() === "") throw new UsageError(`${file} is empty.`)
  if (Result.isFailure(parsed)) {
    const place = parsed.failure.message.replace(/^Invalid JSON5 /, "")
    const hint = /^\s*```/.test(content) ? " Remove the ``` lines around it." : ""
    throw new UsageError(`${file} is not valid JSON ${place}.${hint}`)
  }
  const root = fieldsOf(parsed.success)

  const entriesIn = (servers: unknown, folder: string, suffix = ""): ReadonlyArray<Entry> => {
    if (Array.isArray(servers)) throw new UsageError(`The servers in ${file} must be an object by name, not a list.`)
    return Object.entries(fieldsOf(servers)).map(([name, value]) => entryOf(name + suffix, value, folder))
  }
  const entries = [
    ...[root.mcpServers, root.servers, fieldsOf(root.mcp).servers, root["mcp.servers"]].flatMap((servers) =>
      entriesIn(servers, folderOf(file))
    ),
    // Claude Code keeps each project's own servers in the user's file.
    ...Object.entries(fieldsOf(root.projects)).flatMap(([folder, project]) => {
      const { mcpServers, disabledMcpServers: off } = fieldsOf(project)
      const servers = Object.entries(fieldsOf(mcpServers)).map(([name, value]) => [
        name,
        Array.isArray(off) && off.includes(name) ? { disabled: true } : value
      ])
      return entriesIn(Object.fromEntries(servers), folder, ` (${folder})`)
    })
  ]
  if (entries.length === 0) throw new UsageError(`${file} has no server under "mcpServers" or "servers".`)
  return entries
}
