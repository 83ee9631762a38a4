/** Runs a command's effect as the whole of a process. */
import { constants } from "node:os"
import { inspect } from "node:util"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Logger from "effect/Logger"
import type * as Scope from "effect/Scope"
import { Log } from "mcp-negotiate"
import type { Arguments, Syntax } from "./Arguments.ts"
import * as Terminal from "./Terminal.ts"

/** A command's work. It may end with an exit code; if it fails, the error is printed and the code is 1. */
export type Program = Effect.Effect<number | void, unknown, Scope.Scope>

/** What a command's module exports. `run` reads all its arguments, and throws `UsageError`, before anything starts. */
export interface Command extends Syntax {
  readonly run: (args: Arguments) => Program
}

/** Writes a line to stdout. */
export const print = (text: string): Effect.Effect<void> => Effect.promise(() => Terminal.print(text))

/** Writes a line to stderr. */
export const note = (text: string): Effect.Effect<void> => Effect.promise(() => Terminal.note(text))

/** Says on stderr what an effect is waiting for, once it has taken a second. */
export const waitingFor = <A, E, R>(what: string, effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> => {
  const notice = note(Terminal.paint("dim", `Waiting for ${Terminal.line(what)}…`, process.stderr))
  return Effect.raceFirst(effect, Effect.andThen(Effect.delay(notice, "1 second"), Effect.never))
}

/** What the library has logged, with no stack. */
export const wordsOf = ({ logLevel, message, cause }: Logger.Options<unknown>): [level: string, text: string] => {
  const parts: ReadonlyArray<unknown> = [message, cause.reasons.length > 0 ? Cause.squash(cause) : []].flat()
  const text = parts.map((part) => {
    if (Cause.isCause(part)) return Terminal.failureOf(Cause.squash(part)).message
    return typeof part === "string" ? part : part instanceof Error ? part.message : inspect(part)
  })
  return [logLevel === "Warn" ? "warning" : logLevel.toLowerCase(), text.join(" ")]
}

/** Stdout belongs to the result, or to the protocol. */
const logger = Logger.make((entry) => {
  const [level, text] = wordsOf(entry)
  void Terminal.note(`${Terminal.paint("yellow", level, process.stderr)}: ${Log.escape(text)}`)
})

/** Returns the exit code, or throws the failure, once every scope has closed. A signal interrupts the program. */
export const run = async (program: Program): Promise<number> => {
  const stop = new AbortController()
  // A repeat changes nothing: under npx one Ctrl-C arrives twice, from the terminal and from npm.
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
    process.on(signal, () => stop.abort(128 + constants.signals[signal]))
  }
  const main = Effect.provide(Effect.scoped(program), Logger.layer([logger]))
  const exit = await Effect.runPromiseExit(main, { signal: stop.signal })
  if (Exit.isSuccess(exit)) return exit.value ?? 0
  if (stop.signal.aborted) return Number(stop.signal.reason)
  throw Cause.squash(exit.cause)
}
