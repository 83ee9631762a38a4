/** The files of a configuration: JSON, TOML, dotenv and plain text. */
import { isUtf8 } from "node:buffer"
import { readFileSync } from "node:fs"
import { createRequire } from "node:module"
import type * as Dotenv from "dotenv"
import * as Json5 from "effect/encoding/Json5"
import * as Toml from "effect/encoding/Toml"
import * as Result from "effect/Result"
import type { JsonObject } from "mcp-negotiate"
import type { Variables } from "../../Environment.ts"
import { fieldsOf } from "../../Json.ts"
import { UsageError } from "../Arguments.ts"
import * as Backslashes from "./Backslashes.ts"

/** Every command imports this module and few are given a file, so dotenv is loaded when it is used. */
const load = createRequire(import.meta.url)

export const unreadable = (name: string, cause: unknown): UsageError => {
  const { code = "unknown error" } = cause as NodeJS.ErrnoException
  const problems: Variables = { ENOENT: "does not exist", EISDIR: "is a folder, not a file" }
  return new UsageError(`${name} ${problems[code] ?? `cannot be read (${code})`}.`)
}

/** The text, without any byte order mark. Throws `UsageError`. */
export const decode = (bytes: Buffer, name: string): string => {
  // Without a byte order mark, ASCII in UTF-16 is valid UTF-8 too, with a zero in every other byte.
  const isUtf16 = /^(fffe|feff|00|..00)/.test(bytes.toString("hex", 0, 2))
  if (!isUtf16 && isUtf8(bytes)) return new TextDecoder().decode(bytes)
  const found = isUtf16 ? " but UTF-16, which > writes in Windows PowerShell" : ""
  throw new UsageError(`${name} is not UTF-8 text${found}. Save it as UTF-8.`)
}

/** Throws `UsageError`. */
export const text = (path: string): string => {
  try {
    return decode(readFileSync(path), path)
  } catch (cause) {
    throw cause instanceof UsageError ? cause : unreadable(path, cause)
  }
}

/** Node 20's `parseEnv` loses variables, and Effect's parser gives only a tree of names cut at each underscore. */
export const variables = (path: string): Variables => {
  const parsed = (load("dotenv") as typeof Dotenv).parse(text(path))
  if (!Object.values(parsed).some(Backslashes.wereLost)) return parsed
  throw new UsageError(`${path} has a path whose backslashes are read as escapes. Put it in single quotes.`)
}

interface Format {
  readonly name: string
  readonly parse: (content: string) => Result.Result<unknown, Error>
  /** The parser's message, with no value in it. */
  readonly problem: (message: string) => string
  /** What to say if the line at fault matches. */
  readonly hints: ReadonlyArray<readonly [RegExp, string]>
}

const hints: Format["hints"] = [
  [/^\s*```/, "Remove the ``` lines around it."],
  [/[“”]/, "Use straight quotes in place of curly ones."],
  [/"[^"]*[^\\]\\(?!\\)/, Backslashes.advice]
]

const json: Format = {
  name: "JSON",
  // Effect's Jsonc refuses the trailing commas that editors allow in these files. JSON5 is a superset that has them.
  parse: (content) => Json5.parse(Backslashes.mark(content)),
  problem: (message) => message.replace(/^Invalid JSON5/, ""),
  hints: [[/^\s*(#|\[?\w+(\.| *=))/, "JSON comments start with //, and a TOML file's name ends in .toml."], ...hints]
}

const toml: Format = {
  name: "TOML",
  parse: (content) => Toml.parse(content),
  problem: (message) => `: ${/^(Expected|Cannot redefine)/.test(message) ? message : message.replace(/ '.*'/s, "")}`,
  hints: [...hints, [/(^|\s)\/[/*]/, "TOML comments start with #."], [/=.*,\s*$/, "No comma follows a setting."]]
}

/** The settings in a file. Throws `UsageError`. */
export const settings = (path: string): JsonObject => {
  const content = text(path)
  if (content.trim() === "") throw new UsageError(`${path} is empty.`)
  const format = /\.toml$/i.test(path) ? toml : json
  const parsed = format.parse(content)
  if (Result.isSuccess(parsed)) return fieldsOf(parsed.success)
  const problem = format.problem(parsed.failure.message)
  const line = content.split("\n")[Number(/line (\d+)/.exec(problem)?.[1]) - 1] ?? ""
  const hint = format.hints.find(([pattern]) => pattern.test(line))?.[1] ?? ""
  throw new UsageError(`${path} is not valid ${format.name}${problem}. ${hint}`.trimEnd())
}
