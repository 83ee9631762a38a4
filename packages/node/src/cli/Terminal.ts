/** Everything that the CLI prints goes through here, so that no peer's text can act on a terminal. */
import { stripVTControlCharacters } from "node:util"
import { Log, type Trace, Verbatim } from "mcp-negotiate"

type Stream = NodeJS.WriteStream

const write = (stream: Stream, text: string): Promise<void> =>
  new Promise((resolve, reject) => {
    if (stream.listenerCount("error") === 0) stream.on("error", () => {})
    stream.write(`${text}\n`, (cause?: NodeJS.ErrnoException | null) =>
      // A reader that has seen enough, such as `head`, is no failure, and neither is a lost diagnostic.
      !cause || cause.code === "EPIPE" || stream === process.stderr ? resolve() : reject(cause)
    )
  })

/** Writes a line to stdout, and settles once the system has all of it. */
export const print = (text: string): Promise<void> => write(process.stdout, text)

/** Writes a line to stderr. */
export const note = (text: string): Promise<void> => write(process.stderr, text)

/** Controls other than the line feed, and the marks that reorder text. */
const unsafe = /(?!\n)[\p{Cc}\p{Bidi_Control}]/gu

/** A peer's text as plain lines. */
const clean = (text: string): string => stripVTControlCharacters(text).replaceAll("\t", " ").replaceAll(unsafe, "")

/** Whether so much is waiting for stderr's reader that no more should be held: a megabyte, or a share of one. */
export const isBackedUp = (share = 1): boolean => process.stderr.writableLength >= share * 1024 * 1024

/** Copies a piece of a peer's log to stderr. While nobody reads that, it is dropped rather than held. */
export const passOn = (text: string): void => {
  const { stderr } = process
  if (stderr.listenerCount("error") === 0) stderr.on("error", () => {})
  if (!isBackedUp()) stderr.write(clean(text))
}

/** A peer's text on one line. */
export const line = (text: string): string => clean(text).replaceAll(/\s+/g, " ").trim()

const jsonToken = /\\ud[89ab]..\\ud[c-f]..|\\u....|\\.|"|[{[]\s*[}\]]|[{}[\],:\s]/gi

/** Lays out JSON text as `JSON.stringify` would its value, but leaves the numbers and the order of keys alone. */
const layOut = (text: string, indent: number): string => {
  let [depth, quoted] = [0, false]
  const lineBreak = (): string => (indent === 0 ? "" : `\n${" ".repeat(indent * depth)}`)
  return text.replaceAll(jsonToken, (token) => {
    if (token.startsWith("\\")) return JSON.stringify(JSON.parse(`"${token}"`)).slice(1, -1)
    if (token === '"') quoted = !quoted
    if (quoted) return token
    if (token === "{" || token === "[") depth++
    if (token === "}" || token === "]") {
      depth--
      return lineBreak() + token
    }
    if (token === ":") return indent === 0 ? token : ": "
    return token.length === 1 && "{[,".includes(token) ? token + lineBreak() : token.replaceAll(/\s/g, "")
  })
}

/** JSON that is safe to show and still reads back the same: `stringify` leaves some controls unescaped. */
export const json = (value: unknown, indent = 0): string =>
  layOut(Verbatim.stringify(value), indent).replaceAll(/[^\n]+/g, Log.escape)

const codes = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33, cyan: 36 }

/** Styles text if the stream is a terminal that wants colour. */
export const paint = (style: keyof typeof codes, text: string, stream: Stream = process.stdout): string =>
  stream.isTTY && !process.env.NO_COLOR && process.env.TERM !== "dumb" ? `\x1b[${codes[style]}m${text}\x1b[0m` : text

/** The columns to fill. */
export const widthOf = (stream: Stream): number => Math.min(Math.max(stream.columns || 100, 60), 130)

/** Breaks one line of text at spaces, and inside a word only if it is wider than a whole line. */
export const wrap = (text: string, width: number): ReadonlyArray<string> =>
  text.match(new RegExp(`\\S(?:.{0,${width - 1}}(?= |$)|.{${width - 1}})`, "gu")) ?? [""]

/** Terms and their descriptions, aligned. */
export const list = (rows: ReadonlyArray<readonly [string, string]>): string => {
  const width = Math.max(...rows.map(([term]) => term.length))
  return rows.map(([term, description]) => `  ${term.padEnd(width)}  ${description}`).join("\n")
}

/** A table that fits the terminal: the widest columns give way, and their cells wrap. */
export const table = (
  head: ReadonlyArray<string>,
  body: ReadonlyArray<ReadonlyArray<string>>,
  stream: Stream = process.stdout
): string => {
  const rows = [head, ...body].map((row) => row.map(line))
  const room = widthOf(stream) - 2 * head.length
  const widths = head.map((_, column) => Math.min(room, Math.max(1, ...rows.map((row) => row[column]?.length ?? 0))))
  for (let over = widths.reduce((sum, width) => sum + width) - room; over > 0; over--) {
    const widest = Math.max(...widths)
    widths[widths.indexOf(widest)] = widest - 1
  }
  const [title = "", ...rest] = rows.map((row) => {
    const cells = widths.map((width, column) => ({ width, lines: wrap(row[column] ?? "", width) }))
    return Array.from({ length: Math.max(...cells.map(({ lines }) => lines.length)) }, (_, at) =>
      `  ${cells.map(({ width, lines }) => (lines[at] ?? "").padEnd(width)).join("  ")}`.trimEnd()
    ).join("\n")
  })
  return [paint("dim", title, stream), ...rest].join("\n")
}

/** A negotiation as a numbered table. */
export const exchange = (trace: Trace, stream: Stream = process.stdout): string =>
  table(
    ["#", "Sent", "Came back", "Meaning"],
    trace
      // That a negotiation begins with the probe goes without saying: the next row shows it.
      .filter(({ rule }) => rule !== "start.probe")
      .map(({ sent = "-", evidence, outcome }, index) => [String(index + 1), sent, evidence, outcome]),
    stream
  )

/** What is reported of anything that went wrong. */
export interface Failure {
  readonly tag: string
  readonly message: string
  readonly trace: Trace
}

/** Reads the library's errors, and any other, without their stacks. */
export const failureOf = (cause: unknown): Failure => {
  const { _tag, message, trace = [] } = Object(cause) as { _tag?: string; message?: string; trace?: Trace }
  return { tag: _tag ?? "Error", message: message ?? String(cause), trace }
}

/** A failure for a person: what happened first, then how it came about. Later lines are indented, being a peer's. */
export const failure = ({ tag, message, trace }: Failure, stream: Stream = process.stdout): string => {
  const lines = clean(`${tag}: ${message}`).split("\n")
  // A log keeps a message on one line, where it can be searched for.
  const logged = stream === process.stderr && !stream.isTTY
  const text = (logged ? lines : lines.flatMap((text) => wrap(text, widthOf(stream) - 2))).join("\n  ")
  const headline = `${paint("red", `✗ ${tag}`, stream)}${text.slice(tag.length)}`
  return trace.length === 0 ? headline : `${headline}\n\n${exchange(trace, stream)}`
}
