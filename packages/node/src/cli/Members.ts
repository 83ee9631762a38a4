/** The servers that one bridge stands in front of: its target, or each enabled entry of a host's file. */
import * as Effect from "effect/Effect"
import { Fleet, type Transport, TransportError } from "mcp-negotiate"
import { isLoopback } from "../transports/Loopback.ts"
import * as Arguments from "./Arguments.ts"
import * as Endpoint from "./Endpoint.ts"
import type * as HostConfig from "./HostConfig.ts"
import type { Listener } from "./Listen.ts"
import * as Reach from "./Reach.ts"
import * as Target from "./Target.ts"

export type Member = Exclude<HostConfig.Entry, { readonly _tag: "Disabled" }>

/** Whoever points their host at the bridge may do so in the very file that the bridge reads. */
const unlessOwn = (member: Member, { host, port, path }: Listener): Member => {
  const url = "target" in member && "url" in member.target ? member.target.url : undefined
  const isHere = url?.port === String(port) && (url.hostname === host || isLoopback(url.hostname))
  const isOwn = isHere && hasPath(member, path) && url.pathname === Fleet.pathOf(member.name, path)
  const message = "Its URL is this bridge's own. Give the bridge a file that names the server itself."
  return isOwn ? { _tag: "Invalid", name: member.name, message } : member
}

/** The entries of `--config`. Throws `UsageError`. */
export const read = (file: string, args: Arguments.Arguments, listener: Listener): ReadonlyArray<Member> => {
  const members = Target.entriesOf(file, args).filter((entry) => entry._tag !== "Disabled")
  if (members.length === 0) throw new Arguments.UsageError(`Every server in ${file} is disabled.`)
  return members.map((member) => unlessOwn(member, listener))
}

/** A URL drops the segments `.` and `..`, however they are encoded, and cannot hold half of a surrogate pair. */
export const hasPath = ({ name }: Member, path: string | undefined): boolean =>
  !/^\.{0,2}$|\p{Surrogate}/u.test(name) && !Endpoint.isTaken(Fleet.pathOf(name, path))

/** Why a server cannot start, as far as can be told without starting it. */
export const problemOf = Effect.fnUntraced(function* (member: Member): Effect.fn.Return<string | undefined> {
  if (member._tag === "Invalid") return member.message
  if (!("command" in member.target)) return undefined
  const { target } = member
  const ProcessTree = yield* Effect.promise(() => import("../transports/ProcessTree.ts"))
  const why = yield* Effect.promise(() => ProcessTree.whyMissing(target.command, target))
  return why && `The server cannot be started: ${why}.`
})

/** An entry that is wrong is served all the same, so that its clients are told why. */
export const transportOf = (member: Member, stderr: () => Reach.Stderr): Effect.Effect<Transport> => {
  if (member._tag === "Server") return Reach.untried(member.target, stderr)
  const message = `its entry in the bridge's configuration is wrong. ${member.message.replace(/\.$/, "")}`
  const exchange = (): Effect.Effect<never, TransportError> => new TransportError({ kind: "unreachable", message })
  return Effect.succeed({ kind: "exchange", name: "none", credentials: false, exchange })
}
