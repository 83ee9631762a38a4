import { format } from "node:util"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Logger from "effect/Logger"
import * as TestConsole from "effect/testing/TestConsole"
import { Log } from "mcp-negotiate"
import { expect, it } from "vitest"
import { errorOf } from "../../src/runtime/Outcome.ts"

const hostile = "a\0\x1b[2J\x7f\x9b\u061c\u200f\u202e\u2066\u2028\u2029\r\n[00:00:00.000] INFO (#1): forged"
const shown = String.raw`a\u0000\u001b[2J\u007f\u009b\u061c\u200f\u202e\u2066\u2028\u2029\r\n[00:00:00.000] INFO (#1): forged`

/** The lines that Effect's default logger prints. */
const printed = (effect: Effect.Effect<unknown>) =>
  Effect.andThen(effect, TestConsole.logLines).pipe(
    Effect.map((parts) => format(...parts).split("\n")),
    Effect.provide(TestConsole.layer),
    Effect.runPromise
  )

it("escapes what acts on a terminal, and no other text", () => {
  expect(Log.escape(hostile)).toBe(shown)
  expect(Log.escape("météo 天気 שלום 👩‍🚀 C:\\x")).toBe("météo 天気 שלום 👩‍🚀 C:\\x")
})

it("prints a warning as one line", async () => {
  expect(await printed(Log.warning(hostile))).toEqual([expect.stringContaining(shown)])
})

it("escapes the method of a handler that failed", async () => {
  const [first] = await printed(errorOf(hostile, Cause.fail(new Error("broken"))))
  expect(first).toContain(`The handler of "${shown}" failed. Error: broken`)
})

it.for<[string, unknown]>([
  ["a message", new Error(hostile)],
  ["a name", Object.assign(new Error("broken"), { name: hostile })],
  ["a stack", Object.assign(new Error("broken"), { stack: `Error: broken\n    at here\n${hostile}` })],
  ["an error's cause", new Error("broken", { cause: new Error(hostile) })],
  ["a thrown string", hostile],
  ["a thrown object", { said: hostile, count: 1n }]
])("a peer's text in %s is shown escaped, and starts no line", async ([, thrown]) => {
  for (const cause of [thrown, Cause.fail(thrown), Cause.combine(Cause.fail("first"), Cause.die(thrown))]) {
    const lines = await printed(Log.error("It failed.", cause))
    expect(lines.join("")).toContain(shown)
    expect(lines.join("")).toMatch(/^[ -~]+$/)
    for (const line of lines.slice(1)) expect(line).toMatch(/^( {4}at | {2}\[cause\]: | {2}\S*Error: | {2}a\\u)/)
  }
})

it.for(["Error", "Renamed"])("a stack keeps its frames, and the message of an %s adds none", async (name) => {
  const error = new Error("broken\n    at forged (peer.js:1:1)")
  expect(error.stack).toMatch(/^Error: /)
  const [first, second] = await printed(Log.error("It failed.", Cause.die(Object.assign(error, { name }))))
  expect(first?.split("It failed. ")[1]).toBe(String.raw`${name}: broken\n    at forged (peer.js:1:1)`)
  expect(second).toMatch(/^ {4}at .*Log\.test\.ts/)
})

it("gives a program's own logger the escaped message and the very cause", async () => {
  const cause = Cause.fail(new Error(hostile))
  const entries: Array<Logger.Options<unknown>> = []
  const own = Logger.layer([Logger.make((entry) => entries.push(entry))])
  expect(await printed(Effect.provide(Log.error(hostile, cause), own))).toEqual([""])
  expect(entries.map(({ message }) => message)).toEqual([[shown]])
  expect(entries[0]?.cause).toBe(cause)
})
