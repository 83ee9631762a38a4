/** A bridge's log on stderr. Whatever a peer says is a quoted value within one line, so it cannot forge another. */
import * as Effect from "effect/Effect"
import * as Logger from "effect/Logger"
import type * as Scope from "effect/Scope"
import { type Bridge, Log } from "mcp-negotiate"
import { within } from "../Grace.ts"
import type * as Arguments from "./Arguments.ts"
import type { Member } from "./Members.ts"
import { wordsOf } from "./Program.ts"
import * as Secrets from "./Secrets.ts"
import * as Terminal from "./Terminal.ts"

export const formats = ["json", "text"] as const

export const flags = {
  log: { value: "FORMAT", help: "Log each request, session, negotiation and restart on stderr, as json or text" }
} satisfies Arguments.Flags

/** What is logged of one server. */
export interface Column {
  readonly activity: (activity: Bridge.Activity) => void
  readonly warning: (message: string) => void
  /** Takes a piece of the server's own log. */
  readonly stderr: (text: string) => void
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

const lines = {
  json: (time: string, event: string, fields: Fields) => JSON.stringify({ time, event, ...fields }),
  text: (time: string, event: string, fields: Fields) =>
    `${time} ${event}${Object.entries(fields).map(wordOf).join("")}`
}

const fieldsOf = (activity: Bridge.Activity, hide: (text: string) => string): Fields => {
  const { event: _, ...fields } = activity
  return {
    ...fields,
    ...("client" in activity && { client: activity.client && clip(activity.client, longestName) }),
    ...("method" in activity && { method: activity.method && clip(activity.method, longestName) }),
    ...("ms" in activity && { ms: Math.round(activity.ms * 10) / 10 }),
    ...("reason" in activity && { reason: clip(hide(activity.reason), longestMessage) })
  }
}

/** While nobody reads stderr, lines are dropped rather than held, and a later line counts them. */
export const make = Effect.fnUntraced(function* (
  format: (typeof formats)[number]
): Effect.fn.Return<Journal, never, Scope.Scope> {
  let dropped = 0
  let written = Promise.resolve()
  const put = (event: string, fields: Fields): void =>
    void (written = Terminal.note(Log.escape(lines[format](new Date().toISOString(), event, fields))))
  const account = (): void => {
    if (dropped > 0) put("dropped", { lines: dropped })
    dropped = 0
  }
  const write = (event: string, fields: Fields): void => {
    if (!Terminal.isBackedUp()) return put(event, fields)
    if (dropped++ === 0) void written.then(account)
  }
  yield* Effect.addFinalizer(() => Effect.promise(() => (account(), within(1000, written))))

  return (member) => {
    const server = member.name
    const { hide } = Secrets.hider("target" in member ? Secrets.inTarget(member.target) : [])
    const say = (event: string, message: string): void =>
      write(event, { server, message: clip(hide(message), longestMessage) })
    return {
      activity: (activity) => write(activity.event, { server, ...fieldsOf(activity, hide) }),
      warning: (message) => say("warning", message),
      stderr: (text) => text.match(/[^\r\n]+/g)?.forEach((line) => say("stderr", line)),
      logger: Logger.make((entry) => say(...wordsOf(entry)))
    }
  }
})
