/** `--params`: JSON on the command line, or in a file or on stdin, where no shell can take its quotes. */
import { createReadStream } from "node:fs"
import type { Readable } from "node:stream"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { defaultLimits, type JsonObject, Verbatim } from "mcp-negotiate"
import * as Arguments from "./Arguments.ts"
import * as Files from "./hosts/Files.ts"
import { waitingFor } from "./Program.ts"

const { UsageError } = Arguments

export const flags = {
  params: { value: "JSON", help: "The request's params, as an object; @FILE reads them from a file, and - from stdin" }
} satisfies Arguments.Flags

type Refusal = (problem: string) => Error

const objectIn = (text: string, refusal: Refusal, unquoted = ""): JsonObject => {
  let params: unknown
  try {
    params = Verbatim.parse(text)
  } catch (cause) {
    if (/[“”]\s*:/.test(text)) throw refusal("has curly quotes where JSON needs straight ones")
    if (/^'?\{\s*\w/.test(text)) throw refusal(`has a name without double quotes${unquoted}`)
    // The parser goes on to quote the text, which may hold a credential.
    throw refusal(`is not JSON: ${(cause as Error).message.replace(/, (\.\.\.)?".*/s, "")}`)
  }
  if (!Predicate.isObject(params)) throw refusal("must be a JSON object")
  return params
}

// PowerShell takes a bare @ for an operator, and cmd.exe knows only double quotes.
const advice =
  `In any shell, save the JSON in a file and give --params "@params.json". ` +
  `In a POSIX shell, --params '{"name":"echo","arguments":{"text":"hi"}}' works too.`

const bytesOf = async (source: Readable, name: string): Promise<Buffer> => {
  const { messageBytes } = defaultLimits
  const pieces: Array<Buffer> = []
  let size = 0
  try {
    for await (const piece of source as AsyncIterable<Buffer>) {
      if ((size += piece.length) > messageBytes) break
      pieces.push(piece)
    }
  } catch (cause) {
    throw Files.unreadable(name, cause)
  }
  if (size > messageBytes) throw new UsageError(`${name} exceeds the messageBytes limit of ${messageBytes}.`)
  return Buffer.concat(pieces)
}

const read = (open: () => Readable, name: string): Effect.Effect<JsonObject, unknown> =>
  Effect.tryPromise({
    try: async () => {
      const text = Files.decode(await bytesOf(open(), name), name).trim()
      const refusal: Refusal = (problem) => new UsageError(`${name} ${problem}.`)
      if (text === "") throw refusal("is empty")
      return objectIn(text, refusal)
    },
    catch: (cause) => cause
  })

/** Throws `UsageError`, or fails with one once it has read a file or stdin. */
export const parse = (args: Arguments.Arguments): Effect.Effect<JsonObject | undefined, unknown> => {
  const text = Arguments.text(args, "params")
  if (text === undefined) return Effect.undefined
  if (text === "-")
    return waitingFor(
      "the end of --params on stdin",
      read(() => process.stdin, "--params on stdin")
    )
  if (text === "@") throw new UsageError(`--params needs a file's name right after the @: --params "@params.json".`)
  if (text.startsWith("@")) {
    const path = Arguments.atHome(text.slice(1))
    return read(() => createReadStream(path), `The --params file ${path}`)
  }
  const refusal: Refusal = (problem) => new UsageError(`--params ${problem}. ${advice}`)
  return Effect.succeed(objectIn(text, refusal, ", which the shell may have removed"))
}
