/** Picks the command and loads it alone. Nothing here imports a client or a server, so help comes at once. */
import { version } from "../Version.ts"
import * as Arguments from "./Arguments.ts"
import type { Command } from "./Program.ts"
import * as Terminal from "./Terminal.ts"

const commands = new Map<string, readonly [summary: string, load: () => Promise<Command>]>([
  ["demo", ["Watch five negotiations, with no setup and no network", () => import("./Demo.ts")]],
  ["probe", ["Find the revision that a server speaks, and show why", () => import("./Probe.ts")]],
  ["call", ["Negotiate, send one request and print its result", () => import("./Call.ts")]],
  ["check", ["List a server's revisions and the versioning rules that it breaks", () => import("./Check.ts")]],
  [
    "check-client",
    ["List the versioning rules that a client, in any language, breaks", () => import("./CheckClient.ts")]
  ],
  ["bridge", ["Stand in front of a server, and speak every revision for it", () => import("./Bridge.ts")]],
  ["login", ["Log in to a server with OAuth, for the other commands to use", () => import("./Login.ts")]],
  ["logout", ["Delete the tokens that are stored for a server", () => import("./Logout.ts")]],
  ["demo-server", ["Serve two small tools to clients of either era", () => import("./DemoServer.ts")]]
])

const overview = (): string =>
  [
    "Makes an MCP client and server agree on a protocol revision, or says exactly why not.",
    "Usage: mcp-negotiate <command> [options]",
    Terminal.list([...commands].map(([name, [summary]]) => [name, summary])),
    "mcp-negotiate <command> --help lists a command's options, and --version prints the version."
  ].join("\n\n")

const help = (name: string, summary: string, { usage, flags }: Command): string =>
  [`${summary}.`, `Usage: mcp-negotiate ${name} ${usage}`.trimEnd(), Terminal.list(Arguments.describe(flags))].join(
    "\n\n"
  )

const unknown = (name: string): Arguments.UsageError => {
  const problem = name.startsWith("-")
    ? "The command comes before its options"
    : `${Arguments.show(name)} is no command`
  return new Arguments.UsageError(`${problem}. The commands are ${[...commands.keys()].join(", ")}.`)
}

const dispatch = async ([name, ...rest]: ReadonlyArray<string>): Promise<number> => {
  const show = (text: string): Promise<number> => Terminal.print(text).then(() => 0)
  if (name === undefined) return Terminal.note(overview()).then(() => 2)
  if (["--version", "-v", "-V"].includes(name)) return show(version)
  if (["--help", "-h", "help"].includes(name)) return rest[0] ? dispatch([rest[0], "--help"]) : show(overview())
  const entry = commands.get(name)
  if (entry === undefined) throw unknown(name)
  const [summary, load] = entry
  const [command, Program] = await Promise.all([load(), import("./Program.ts")])
  if (Arguments.mentions(rest, "--help", "-h")) return show(help(name, summary, command))
  return Program.run(command.run(Arguments.parse(rest, command)))
}

/** The errors that the language raises for a bug. The message of any other says all that a user needs. */
const defects = [TypeError, RangeError, ReferenceError, SyntaxError]

const framesOf = (cause: unknown): ReadonlyArray<string> => {
  if (!(cause instanceof Error && defects.some((defect) => cause instanceof defect))) return []
  // The message may hold a peer's text, with lines that look like frames.
  const frames = (cause.stack ?? "").split("\n").slice(cause.message.split("\n").length)
  return frames.map((frame) => `    ${Terminal.line(frame)}`)
}

/** Runs a command line and returns its exit code. It never throws. */
export const main = async (argv: ReadonlyArray<string>): Promise<number> => {
  try {
    return await dispatch(argv)
  } catch (cause) {
    const failure = Terminal.failureOf(cause)
    const { tag, message, trace } = failure
    const tell = (): Promise<void> => Terminal.note(Terminal.failure(failure, process.stderr))
    const report = Terminal.json({ error: { tag, message }, trace })
    // The failure may be that stdout cannot be written.
    await (Arguments.mentions(argv, "--json") ? Terminal.print(report).catch(tell) : tell())
    for (const frame of framesOf(cause)) await Terminal.note(frame)
    return cause instanceof Arguments.UsageError ? 2 : 1
  }
}
