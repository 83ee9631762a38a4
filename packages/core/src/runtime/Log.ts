/** The library's log lines. Any of them may hold a peer's text, which must neither act on a terminal nor start a line. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Logger from "effect/Logger"

const unsafe = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu

/** The text on one line, with its control and direction characters written as JSON escapes. */
export const escape = (text: string): string =>
  text.replaceAll(unsafe, (char) =>
    char < " " ? JSON.stringify(char).slice(1, -1) : `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`
  )

/** The break before a frame, as V8 writes one and as Firefox and Safari do. */
const beforeFrame = /\n(?: +(?=at )|(?=[^\s@]*@\S+:\d+(?:\n|$)))/

/** Takes an error from `Cause.prettyErrors`, whose stack starts with its name and message. */
const traceOf = ({ name, message, stack = "", cause }: Error): string => {
  const head = `${name}: ${message}`
  // The stack of an error that was renamed repeats the later lines of its message, and from effect 4.2.2 the first too.
  const rest = stack
    .slice(head.length)
    .replace(/^\n[^\n]*/, (line) => (line.endsWith(`: ${message.split("\n")[0]}`) ? "" : line))
  const repeated = message.replace(/^[^\n]*/, "")
  const frames = rest.startsWith(repeated) ? rest.slice(repeated.length) : rest
  const [more = "", ...lines] = frames.split(beforeFrame)
  const trace = [head + more, ...lines].map(escape).join("\n    ")
  return cause instanceof Error ? `${trace}\n  [cause]: ${traceOf(cause)}` : trace
}

const escaping = Logger.make<unknown, void>((entry) => {
  const [text, ...thrown] = entry.message as ReadonlyArray<unknown>
  const errors = [...thrown.map(Cause.die), entry.cause].flatMap((cause) => Cause.prettyErrors(cause))
  Logger.defaultLogger.log({ ...entry, message: [text, errors.map(traceOf).join("\n  ")], cause: Cause.empty })
})

export const debug = (text: string): Effect.Effect<void> => Effect.logDebug(escape(text))

/** Logs a warning, escaped. */
export const warning = (text: string): Effect.Effect<void> => Effect.logWarning(escape(text))

/** Logs an error, escaped. Effect's default logger shows the cause escaped too, and any other gets it untouched. */
export const error = (text: string, cause: unknown): Effect.Effect<void> =>
  Effect.updateService(
    Effect.logError(escape(text), cause),
    Logger.CurrentLoggers,
    (loggers) => new Set([...loggers].map((logger) => (logger === Logger.defaultLogger ? escaping : logger)))
  )
