/** `check`: the truth about one server, or about every server in a host's configuration. */
import * as Effect from "effect/Effect"
import { Check, TimedOut } from "mcp-negotiate"
import { version } from "../Version.ts"
import * as Access from "./Access.ts"
import * as Arguments from "./Arguments.ts"
import * as CheckReport from "./CheckReport.ts"
import * as Connect from "./Connect.ts"
import type * as HostConfig from "./HostConfig.ts"
import { print, type Program, waitingFor } from "./Program.ts"
import * as Reach from "./Reach.ts"
import * as Requirements from "./Requirements.ts"
import * as Secrets from "./Secrets.ts"
import * as Target from "./Target.ts"
import * as Terminal from "./Terminal.ts"

export const usage = "[options] <URL | -- command args… | --config FILE [--server NAME]>"

export const flags = {
  config: { value: "FILE", help: "Check every server in a host's configuration" },
  server: { value: "NAME", help: "Check only this entry of --config" },
  ...Requirements.flags,
  mode: { value: "MODE", help: "Whose rules to judge by: auto (default: all), modern, legacy, or a version" },
  timeout: { value: "SECONDS", help: "Give up on a server after this long" },
  "probe-timeout": Connect.flags["probe-timeout"],
  json: Connect.flags.json,
  ...Access.flags
} satisfies Arguments.Flags

export const wordsBeforeTarget = 0

/** A failure quotes the server, and a server that refuses a credential often repeats it. */
const concealed = ({ tag, message, trace }: Terminal.Failure, target: Target.Target): Terminal.Failure => {
  const { hide } = Secrets.hider([...Secrets.inTarget(target), ...Secrets.valuesOf(target)])
  return { tag, message: hide(message), trace: trace.map((step) => ({ ...step, evidence: hide(step.evidence) })) }
}

type Checker = (name: string, target: Target.Target) => Effect.Effect<CheckReport.Report, Terminal.Failure>

const checkerOf = (args: Arguments.Arguments): Checker => {
  const timeout = Arguments.milliseconds(args, "timeout")
  const check = Check.run({
    info: { name: "mcp-negotiate", version },
    mode: Connect.modeOf(args),
    probeTimeout: Arguments.milliseconds(args, "probe-timeout"),
    deadline: timeout
  })
  const required = Requirements.parse(args)
  const late = (): TimedOut =>
    new TimedOut({ message: `The check did not end within the --timeout of ${Number(timeout) / 1000} s.`, trace: [] })
  return (name, target) =>
    waitingFor(`the check of ${name}`, check).pipe(
      Effect.timeoutOrElse({ duration: timeout ?? Infinity, orElse: late }),
      (timed) => Reach.using(Reach.transport(target), timed),
      Effect.map((report) =>
        required.length === 0 ? report : { ...report, missing: Requirements.missing(required, report.revisions) }
      ),
      Effect.mapError((error) => concealed(Terminal.failureOf(error), target))
    )
}

const rowOf = (entry: HostConfig.Entry, check: Checker): Effect.Effect<CheckReport.Row> => {
  const { name } = entry
  if (entry._tag === "Disabled") return Effect.succeed({ name, disabled: true })
  const outcome: ReturnType<Checker> =
    entry._tag === "Server"
      ? check(name, entry.target)
      : Effect.fail({ tag: "InvalidEntry", message: entry.message, trace: [] })
  return Effect.match(outcome, {
    onSuccess: (report) => ({ name, ...report }),
    onFailure: ({ tag, message, trace }) => ({ name, error: { tag, message }, trace })
  })
}

export const run = (args: Arguments.Arguments): Program => {
  const [check, file, json] = [checkerOf(args), Arguments.text(args, "config"), args.options.has("json")]
  if (file === undefined || args.options.has("server")) {
    const target = Target.parse(args)
    return Effect.gen(function* () {
      const report = yield* Effect.mapError(check(Target.describe(target), target), (failure) => ({
        ...failure,
        _tag: failure.tag
      }))
      yield* print(json ? Terminal.json(report) : CheckReport.one(report))
      return CheckReport.fails(report) ? 1 : 0
    })
  }
  const entries = Target.entriesOf(file, args)
  return Effect.gen(function* () {
    // One at a time: two entries may start the same server, or want the same port or lock.
    const servers = yield* Effect.forEach(entries, (entry) => rowOf(entry, check))
    yield* print(json ? Terminal.json({ servers }) : CheckReport.many(servers))
    return servers.some((row) => "error" in row || ("findings" in row && CheckReport.fails(row))) ? 1 : 0
  })
}
