/** The target that one entry describes. */
import type { JsonObject } from "mcp-negotiate"
import { merge } from "../../Environment.ts"
import { isHeaderName, isHeaderValue } from "../Access.ts"
import { atHome, UsageError } from "../Arguments.ts"
import type { Command, Remote, Target } from "../Target.ts"
import * as Address from "./Address.ts"
import * as Fields from "./Fields.ts"
import * as Files from "./Files.ts"
import type { Host } from "./Hosts.ts"
import * as Placeholders from "./Placeholders.ts"

export interface Source extends Fields.Place {
  readonly host: Host
  readonly name: string
}

const remote = (entry: JsonObject, urlKey: string, { host, name, ...place }: Source): Remote => {
  const { headers: headersKey = "headers", headersHelper: helperKey = "headersHelper" } = host.keys ?? {}
  const fields = Fields.make(entry, host.fill, place)
  const url = fields.text(urlKey)
  const address = Address.parse(url, `"${urlKey}"`)
  const given = Object.entries(fields.table(headersKey))
  if (given.some(([header]) => !isHeaderName(header.trim()))) {
    throw new UsageError(`A name in "${headersKey}" holds a character that HTTP does not allow there, such as a space.`)
  }
  // Most often a no-break space or a curly quote that came with a pasted token, which would only earn a 401.
  if (given.some(([, value]) => !isHeaderValue(value.trim()))) {
    throw new UsageError(`A value in "${headersKey}" holds a line break or a character outside ASCII.`)
  }
  const headers = Object.fromEntries(given.map(([header, value]) => [header.trim().toLowerCase(), value]))
  if (!entry[helperKey]) return { ...address, headers }
  const headerCommand = {
    origin: `"${helperKey}"`,
    // The shell fills in its variables. A value that was pasted into the line would be run as code.
    line: Fields.make(entry, Placeholders.none, place).text(helperKey),
    // Claude Code's own limit. Without one, a helper that hangs would hold up every later entry.
    seconds: 10,
    cwd: place.project,
    env: {
      CLAUDE_PROJECT_DIR: process.env.CLAUDE_PROJECT_DIR ?? place.project,
      CLAUDE_CODE_MCP_SERVER_NAME: name,
      CLAUDE_CODE_MCP_SERVER_URL: url
    }
  }
  return { ...address, headers, headerCommand }
}

const command = (entry: JsonObject, { host, file, project }: Source): Command => {
  const fields = Fields.make(entry, host.fill, { file, project })
  const env = merge(entry.envFile ? Files.variables(fields.path("envFile")) : {}, fields.table(host.keys?.env ?? "env"))
  // Wrappers such as mcp-remote fill in their arguments from the environment that the entry gives them.
  const line = Fields.make(entry, host.fill, { file, project }, merge(process.env, env))
  return {
    command: atHome(line.text("command")),
    args: line.list("args"),
    env,
    cwd: entry.cwd ? fields.path("cwd") : project,
    ...(host.projectVariable && { defaults: { [host.projectVariable]: project } })
  }
}

/** Throws `UsageError`. */
export const targetOf = (written: JsonObject, source: Source): Target => {
  const entry = source.host.shape?.(written) ?? written
  const type = entry.type ?? entry.transport
  const kind = typeof type === "string" ? type.trim().toLowerCase() : ""
  if (!/^(|stdio|local|remote|sse|(streamable[-_]?)?http)$/.test(kind)) {
    throw new UsageError(`"type" must be stdio, http or sse.`)
  }
  const urlKey = ["url", "serverUrl", "httpUrl"].find((key) => entry[key])
  if (kind === "" && urlKey && entry.command) {
    throw new UsageError(`It has a "command" and a "url". Keep one, or add a "type".`)
  }
  if (kind === "" ? urlKey !== undefined : kind !== "stdio" && kind !== "local") {
    if (urlKey === undefined) throw new UsageError(`Its "type" needs a "url".`)
    return remote(entry, urlKey, source)
  }
  if (!entry.command) throw new UsageError(kind === "" ? `It needs a "command" or a "url".` : `It needs a "command".`)
  return command(entry, source)
}
