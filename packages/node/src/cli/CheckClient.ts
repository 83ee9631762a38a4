/** `check-client`: plays simulated servers to a client in any language, and reports the rules that it breaks. */
import { availableParallelism } from "node:os"
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import * as Struct from "effect/Struct"
// The check is no part of the testkit's API. Its files lie at this place both in a checkout and once installed.
import { check } from "../../../testkit/dist/check/Check.js"
import * as Arguments from "./Arguments.ts"
import * as CheckReport from "./CheckReport.ts"
import { print, type Program, waitingFor } from "./Program.ts"
import * as Stage from "./Stage.ts"
import * as Target from "./Target.ts"
import * as Terminal from "./Terminal.ts"

export const usage = "[options] -- command args…"

export const flags = {
  transport: { value: "NAME", help: "stdio or http (default: both). The command's last argument is a path or a URL" },
  timeout: { value: "SECONDS", help: "How long the client has for each scenario (default 20)" },
  json: { help: "Print one JSON object on stdout" }
} satisfies Arguments.Flags

export const wordsBeforeTarget = 0

const both = ["stdio", "http"] as const

const commandOf = ({ target: [stray], command: [command = "", ...args] = [] }: Arguments.Arguments) => {
  if (Target.hasScheme.test(stray ?? command)) {
    throw new Arguments.UsageError("check-client takes a client's command, not a URL. To check a server, use check.")
  }
  if (stray !== undefined || command === "") {
    const problem = stray === undefined ? "Name a client." : `Unexpected argument ${Arguments.show(stray)}.`
    throw new Arguments.UsageError(`${problem} Put -- before the client's command: -- python client.py`)
  }
  return Target.commandOf(command, args)
}

export const run = (args: Arguments.Arguments): Program => {
  const transport = Arguments.choice(args, "transport", both)
  const timeoutMs = Arguments.milliseconds(args, "timeout") ?? 20_000
  const client = commandOf(args)
  const stage = {
    launch: Stage.launcher(client.command, client.args),
    starting: Semaphore.makeUnsafe(availableParallelism() + 1),
    timeoutMs
  }
  return Effect.gen(function* () {
    const report = yield* waitingFor(`the check of ${client.command}`, check(stage, transport ? [transport] : both))
    const findings = report.findings.map((finding) => Struct.omit(finding, ["exchange"]))
    yield* print(args.options.has("json") ? Terminal.json({ ...report, findings }) : CheckReport.client(report))
    return CheckReport.fails(report) ? 1 : 0
  })
}
