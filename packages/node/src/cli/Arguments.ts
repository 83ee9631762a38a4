/** Reads a command line. `parseArgs` splits it: effect/cli would add a tenth of a second to every start. */
import { homedir } from "node:os"
import { parseArgs } from "node:util"

/** The command line makes no sense. The exit code is 2. */
export class UsageError extends Error {
  readonly _tag = "UsageError"
}

/** An option. `value` names its value in the help; one without is a switch. */
export interface Flag {
  readonly help: string
  readonly value?: string
  readonly short?: string
  readonly repeatable?: boolean
}

export type Flags = Readonly<Record<string, Flag>>

/** What a command accepts. */
export interface Syntax {
  /** What follows the command's name in its help. */
  readonly usage: string
  readonly flags: Flags
  /** How many words come before the target. Absent for a command that takes no target. */
  readonly wordsBeforeTarget?: number
}

/** A command line, split but not yet interpreted. */
export interface Arguments {
  /** Each option's values, in order. A switch has an empty one. */
  readonly options: ReadonlyMap<string, ReadonlyArray<string>>
  /** The words before the target. */
  readonly words: ReadonlyArray<string>
  /** The other words before `--`. */
  readonly target: ReadonlyArray<string>
  /** Everything after `--`, if there is one. */
  readonly command: ReadonlyArray<string> | undefined
}

/** A word of the user's, for a message. It stops where a credential may start: at a query, a user name or a value. */
export const show = (word: string): string =>
  JSON.stringify(word.replace(/[^/]*@(?=[^/]*[.:])/, "…@").replace(/([?=\s]).+/s, "$1…"))

/** Whether one of these switches is given to us, rather than to the command after `--`. */
export const mentions = (argv: ReadonlyArray<string>, ...switches: ReadonlyArray<string>): boolean =>
  switches.includes(argv.find((word) => word === "--" || switches.includes(word)) ?? "--")

/** The rows of a command's help. */
export const describe = (flags: Flags): ReadonlyArray<readonly [string, string]> =>
  Object.entries<Flag>({ ...flags, help: { help: "Show this help", short: "h" } }).map(([name, flag]) => [
    [flag.short && `-${flag.short},`, `--${name}`, flag.value].filter(Boolean).join(" "),
    flag.help
  ])

const unknownOption = (name: string, flags: Flags, afterProgram: boolean): UsageError => {
  const known = Object.keys({ ...flags, help: true }).map((flag) => `--${flag}`)
  const hint = afterProgram ? " If it belongs to another command, put -- before that command." : ""
  return new UsageError(`Unknown option ${name}.${hint} The options are ${known.join(", ")}.`)
}

/** Splits a command's arguments. Throws `UsageError`. */
export const parse = (argv: ReadonlyArray<string>, { flags, wordsBeforeTarget }: Syntax): Arguments => {
  const end = argv.includes("--") ? argv.indexOf("--") : argv.length
  const { tokens } = parseArgs({
    args: argv.slice(0, end),
    options: Object.fromEntries(
      Object.entries(flags).map(([name, { value, short }]) => [
        name,
        { type: value === undefined ? "boolean" : "string", ...(short && { short }) } as const
      ])
    ),
    strict: false,
    tokens: true
  })
  const options = new Map<string, ReadonlyArray<string>>()
  const words: Array<string> = []
  for (const token of tokens) {
    if (token.kind === "positional") words.push(token.value)
    if (token.kind !== "option") continue
    const { name, rawName, value = "" } = token
    const flag = Object.hasOwn(flags, name) ? flags[name] : undefined
    if (flag === undefined) {
      const program = end === argv.length ? words[wordsBeforeTarget ?? Infinity] : undefined
      throw unknownOption(rawName, flags, program !== undefined && !program.includes("://"))
    }
    if (flag.value === undefined && token.inlineValue) throw new UsageError(`${rawName} takes no value.`)
    if (flag.value !== undefined && (value.trim() === "" || value.startsWith("--"))) {
      throw new UsageError(`${rawName} needs a value: ${rawName} ${flag.value}.`)
    }
    const earlier = options.get(name) ?? []
    if (!flag.repeatable && earlier.some((other) => other !== value)) {
      throw new UsageError(`${rawName} is given twice, with different values.`)
    }
    options.set(name, [...earlier, value])
  }
  const command = end < argv.length ? argv.slice(end + 1) : undefined
  const stray = wordsBeforeTarget === undefined ? (words[0] ?? command?.[0]) : undefined
  if (stray !== undefined) throw new UsageError(`Unexpected argument ${show(stray)}.`)
  return { options, words: words.slice(0, wordsBeforeTarget), target: words.slice(wordsBeforeTarget), command }
}

/** An option's value, without the space or byte order mark around it. */
export const text = ({ options }: Arguments, name: string): string | undefined => options.get(name)?.[0]?.trim()

/** No shell expands the tilde in `--cache=~/file`, or in a host's configuration. */
export const atHome = (path: string): string => path.replace(/^~(?=[/\\]|$)/, homedir)

/** An option's value as a path. */
export const path = (args: Arguments, name: string): string | undefined => {
  const value = text(args, name)
  return value && atHome(value)
}

/** An option's value, which must be one of a few words. */
export const choice = <const Word extends string>(
  args: Arguments,
  name: string,
  words: ReadonlyArray<Word>
): Word | undefined => {
  const value = text(args, name)
  const word = words.find((word) => word === value?.toLowerCase())
  if (value === undefined || word !== undefined) return word
  throw new UsageError(`--${name} must be one of ${words.join(", ")}, not ${show(value)}.`)
}

/** An option's value in seconds, such as `5`, `0.5` or `5s`, as milliseconds. */
export const milliseconds = (args: Arguments, name: string): number | undefined => {
  const value = text(args, name)
  if (value === undefined) return undefined
  const seconds = Number(/^(\d*\.?\d+) ?s?$/.exec(value)?.[1])
  if (seconds > 0) return Math.ceil(seconds * 1000)
  throw new UsageError(`--${name} must be a number of seconds above zero, such as 5 or 0.5, not ${show(value)}.`)
}
