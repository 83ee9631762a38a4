/** A bridge's log on stderr. Whatever a peer says is a quoted value within one line, so it cannot forge another. */
import * as Effect from "effect/Effect"
import * as Logger from "effect/Logger"
import type * as Scope from "effect/Scope"
import { type Bridge, Log } from "mcp-negotiate"
import { within } from "../Grace.ts"
import type * as Arguments from "./Arguments.ts"
import type { Member } from "./Members.ts"
import { wordsOf } from "./Program.ts"
import type { Stderr } from "./Reach.ts"
import * as Secrets from "./Secrets.ts"
import * as Terminal from "./Terminal.ts"

export const formats = ["json", "text"] as const

export const flags = {
  log: { value: "FORMAT", help: "Log each request, session, negotiation and restart on stderr, as json or text" }
} satisfies Arguments.Flags

/** What is logged of one server. */
export interface Column {
  readonly activity: Bridge.Options["observe"]
  readonly warning: (message: string) => void
  /** For the log of each of the server's processes. */
  readonly stderr: () => Stderr
  /** For the library's warnings. */
  readonly logger: Logger.Logger<unknown, void>
}

export type Journal = (member: Member) => Column

type Fields = Readonly<Record<string, string | number | null | undefined>>

const longestName = 200
const longestMessage = 4000

const clip = (text: string, length: number): string => (text.length > length ? `${text.slice(0, length)}…` : text)

const wordOf = ([name, value]: [string, Fields[string]]): string =>
  value === null || value === undefined
    ? ""
    : ` ${name}=${/^[\w./:@+-]+$/.test(String(value)) ? value : JSON.stringify(value)}`

const layouts = {
  json: (time: string, event: string, fields: Fields) => JSON.stringify({ time, event, ...fields }),
  text: (time: string, event: string, fields: Fields) =>
    `${time} ${event}${Object.entries(fields).map(wordOf).join("")}`
}

/** The library's messages quote the server, whose text may hold a payload or a session id. */
const unquoted = (message: string): string =>
  message.replace(/\\nIts last words on stderr.*/s, "").replace(/".*"/s, '"…"')

const fieldsOf = (activity: Bridge.Activity, hide: (text: string) => string): Fields => {
  const { event: _, ...fields } = activity
  return {
    ...fields,
    ...("client" in activity && { client: activity.client && clip(activity.client, longestName) }),
    ...("method" in activity && { method: activity.method && clip(activity.method, longestName) }),
    ...("ms" in activity && { ms: Math.round(activity.ms * 10) / 10 }),
    ...("reason" in activity && { reason: clip(hide(unquoted(activity.reason)), longestMessage) })
  }
}

/** Gathers whole lines, since a credential may lie across two pieces. It keeps more of each than will be shown. */
const lineByLine = (say: (line: string) => void): Stderr => {
  let held = ""
  const write = (text: string): void => {
    const lines = (held + text).split(/[\r\n]/)
    held = lines.pop()?.slice(0, 8 * longestMessage) ?? ""
    for (const line of lines) if (line !== "") say(line)
  }
  return { write, end: () => write("\n") }
}

/**
 * With no format, only warnings and the servers' own logs are written. While nobody reads stderr, lines are dropped
 * rather than held, and a later line counts them.
 */
export const make = Effect.fnUntraced(function* (
  format: (typeof formats)[number] | undefined
): Effect.fn.Return<Journal, never, Scope.Scope> {
  let dropped = 0
  let written = Promise.resolve()
  const put = (event: string, fields: Fields): void =>
    void (written = Terminal.note(Log.escape(layouts[format ?? "text"](new Date().toISOString(), event, fields))))
  const account = (): void => {
    if (dropped > 0) put("dropped", { lines: dropped })
    dropped = 0
  }
  const write = (event: string, fields: () => Fields): void => {
    // One server's flood must leave room for the requests to the others.
    if (!Terminal.isBackedUp(event === "stderr" ? 1 / 4 : 1)) return put(event, fields())
    if (dropped++ === 0) void written.then(account)
  }
  yield* Effect.addFinalizer(() => Effect.promise(() => (account(), within(1000, written))))

  return (member) => {
    const server = member.name
    const { hide } = Secrets.hider("target" in member ? Secrets.inTarget(member.target) : [])
    const say = (event: string, message: string): void =>
      write(event, () => ({ server, message: clip(hide(message), longestMessage) }))
    return {
      activity: format && ((activity) => write(activity.event, () => ({ server, ...fieldsOf(activity, hide) }))),
      warning: (message) => say("warning", message),
      stderr: () => lineByLine((line) => say("stderr", line)),
      logger: Logger.make((entry) => {
        const [level, message] = wordsOf(entry)
        say(level, format === undefined ? message : unquoted(message))
      })
    }
  }
})
