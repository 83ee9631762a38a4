/** The servers in a host's configuration file. No message about one repeats a value, because any may be a credential. */
import { homedir } from "node:os"
import { resolve, sep } from "node:path"
import * as Predicate from "effect/Predicate"
import { atHome, UsageError } from "./Arguments.ts"
import * as Files from "./hosts/Files.ts"
import { type Host, hosts } from "./hosts/Hosts.ts"
import type { Listed } from "./hosts/Sections.ts"
import * as Server from "./hosts/Server.ts"
import type { Target } from "./Target.ts"

/** One server of the file: how to reach it, why that cannot be told, or that it is switched off. */
export type Entry = { readonly name: string } & (
  | { readonly _tag: "Server"; readonly target: Target }
  | { readonly _tag: "Invalid"; readonly message: string }
  | { readonly _tag: "Disabled" }
)

const slashed = (path: string): string => path.replaceAll(sep, "/")

/** The project that a file belongs to. A user's own file belongs to whichever one is open: the current folder. */
const projectOf = (file: string, { inProject }: Host): string => {
  const end = slashed(file).search(inProject)
  const project = end < 0 ? undefined : resolve(file.slice(0, end + 1))
  return project === undefined || project === homedir() ? process.cwd() : project
}

const says = (flag: unknown, word: string): boolean => JSON.stringify(flag)?.replaceAll('"', "").toLowerCase() === word

const entryOf = ({ name: key, value, project, off }: Listed, host: Host, file: string): Entry => {
  const name = project === undefined ? key : `${key} (${project})`
  if (off) return { _tag: "Disabled", name }
  if (!Predicate.isObject(value)) return { _tag: "Invalid", name, message: "It must be an object." }
  if (says(value.disabled, "true") || says(value.enabled, "false")) return { _tag: "Disabled", name }
  try {
    const source = { host, file, name: key, project: project ?? projectOf(file, host) }
    return { _tag: "Server", name, target: Server.targetOf(value, source) }
  } catch (cause) {
    if (cause instanceof UsageError) return { _tag: "Invalid", name, message: cause.message }
    throw cause
  }
}

/** Numbers each repeat of a name, and takes no name that another entry has. */
const distinct = (entries: ReadonlyArray<Entry>): ReadonlyArray<Entry> => {
  const [written, taken] = [new Set(entries.map(({ name }) => name)), new Set<string>()]
  return entries.map((entry) => {
    let { name } = entry
    for (let count = 2; taken.has(name) || (name !== entry.name && written.has(name)); count++) {
      name = `${entry.name} (${count})`
    }
    taken.add(name)
    return { ...entry, name }
  })
}

/** Reads a file. Throws `UsageError` if it cannot be read or names no server; a bad entry is only `Invalid`. */
export const read = (given: string): ReadonlyArray<Entry> => {
  const file = resolve(atHome(given))
  const root = Files.settings(file)
  for (const host of hosts.filter(({ only }) => only?.test(slashed(file)) ?? true)) {
    const servers = host.servers(root, file)
    if (servers.length > 0) return distinct(servers.map((server) => entryOf(server, host, file)))
  }
  throw new UsageError(
    `${file} has no server under "mcpServers" or "servers", nor under "mcp_servers", "context_servers" or "mcp". Nor is it a map in which every member has a "command" or a "url".`
  )
}

/** The target of the entry with a name. Throws `UsageError`. */
export const pick = (file: string, wanted: string | undefined): Target => {
  const entries = read(file)
  const entry =
    entries.find(({ name }) => name === wanted) ??
    entries.find(({ name }) => name.trim().normalize() === wanted?.normalize())
  if (entry === undefined) {
    const problem =
      wanted === undefined ? "--config needs --server NAME" : `${file} has no server named ${JSON.stringify(wanted)}`
    throw new UsageError(`${problem}. The servers are ${entries.map(({ name }) => JSON.stringify(name)).join(", ")}.`)
  }
  if (entry._tag === "Server") return entry.target
  const problem = entry._tag === "Disabled" ? "is disabled." : `cannot be used. ${entry.message}`
  throw new UsageError(`The server ${JSON.stringify(entry.name)} in ${file} ${problem}`)
}
