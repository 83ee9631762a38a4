import { Verbatim } from "mcp-negotiate"
import { afterEach, expect, it, vi } from "vitest"
import * as Terminal from "../../src/cli/Terminal.ts"

const terminal = (columns: number) => ({ isTTY: true, columns }) as NodeJS.WriteStream

afterEach(() => void vi.unstubAllEnvs())

it("colours a terminal only, and not under NO_COLOR", () => {
  vi.stubEnv("TERM", "xterm").stubEnv("NO_COLOR", "")
  expect(Terminal.paint("red", "a", terminal(80))).toBe("\x1b[31ma\x1b[0m")
  expect(Terminal.paint("red", "a", {} as NodeJS.WriteStream)).toBe("a")
  vi.stubEnv("NO_COLOR", "1")
  expect(Terminal.paint("red", "a", terminal(80))).toBe("a")
})

it.each([0, 2])("lays out a peer's JSON with an indent of %i as JSON.stringify would", (indent) => {
  const text = String.raw`{ "a" : [ ], "b":{ }, "c":[{"d":"\u00e9\ud83d\ude00\ud800 \/ \"{ }, [:\\"}, null], "e": "\\u0041\n"}`
  expect(Terminal.json(Verbatim.parse(text), indent)).toBe(JSON.stringify(JSON.parse(text), undefined, indent))
})

it("wraps at spaces, and inside a word only when it must", () => {
  expect(Terminal.wrap("a bb ccc ddddddd e", 5)).toEqual(["a bb", "ccc", "ddddd", "dd e"])
})

it("fits a table to the terminal and loses none of its text", () => {
  vi.stubEnv("NO_COLOR", "1")
  const table = Terminal.table(["#", "A", "B"], [["1", "x".repeat(200), "y ".repeat(100)]], terminal(60))
  expect(Math.max(...table.split("\n").map((line) => line.length))).toBeLessThanOrEqual(60)
  expect([table.match(/x/g)?.length, table.match(/y/g)?.length]).toEqual([200, 100])
})
