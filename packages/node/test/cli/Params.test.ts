import { dirname } from "node:path"
import { defaultLimits } from "mcp-negotiate"
import { expect, test } from "vitest"
import { patient, start } from "./Bin.ts"
import { saved } from "./Saved.ts"

/** A modern server whose result is the text of the request. */
const mirror = `require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const result = { resultType: "complete", supportedVersions: ["2026-07-28"], capabilities: {}, line }
  console.log(JSON.stringify({ jsonrpc: "2.0", id: JSON.parse(line).id, result }))
})`

const calling = (params: string) =>
  start("call", "look", "--json", "--params", params, ...patient, "--", process.execPath, "-e", mirror)

const call = async (params: string, input?: string | Buffer) => {
  const { child, ended } = calling(params)
  child.stdin.on("error", () => {}).end(input)
  const { code, stdout } = await ended
  return { code, ...JSON.parse(stdout) }
}

const fromBoth = (content: string | Buffer) =>
  Promise.all([call(`@${saved(content, "my params.json")}`), call("-", content)])

const clean = '{\n  "text": "é & \\"%PATH%\\"",\n  "id": 12345678901234567890,\n  "price": 1.10\n}\n'

test.each([
  ["clean", clean],
  ["with a byte order mark and CR LF", `\ufeff${clean.replaceAll("\n", "\r\n")}`]
])("a file or stdin, %s, is sent as the command line's would be", async (_, content) => {
  const { line } = (await call(clean)).result
  expect(line).toMatch(/"id": ?12345678901234567890,\s*"price": ?1\.10/)
  expect((await fromBoth(content)).map(({ result }) => result.line)).toEqual([line, line])
})

test.each([
  ["in UTF-16", Buffer.from(`\ufeff${clean}`, "utf16le"), /UTF-16.*Save it as UTF-8/],
  ["in UTF-16 with no mark", Buffer.from(clean, "utf16le").swap16(), /UTF-16/],
  ["in a code page", Buffer.from(clean, "latin1"), /not UTF-8 text\. Save/],
  ["empty", "\r\n", /is empty/],
  ["a list", "[]", /must be a JSON object/],
  ["broken", '{"key":hunter2}', /is not JSON(?!.*hunter2)/],
  ["too large", `{}${" ".repeat(defaultLimits.messageBytes)}`, /exceeds the messageBytes limit/]
])("a file or stdin that is %s is refused with its cause", async (_, content, cause) => {
  const refused = (source: RegExp) => ({
    code: 2,
    error: { message: expect.stringMatching(source.source + cause.source) }
  })
  expect(await fromBoth(content)).toMatchObject([refused(/my params\.json.*/), refused(/stdin.*/)])
})

test("a file that is missing, or is a folder, is named", async () => {
  const file = saved("")
  expect((await call(`@${file}x`)).error.message).toContain(`${file}x does not exist`)
  expect((await call(`@${dirname(file)}`)).error.message).toContain("is a folder")
  expect((await call("@")).error.message).toContain("right after the @")
})

test("deep nesting overflows no stack, and is left for the server to judge", async () => {
  const deep = "[".repeat(100_000) + "]".repeat(100_000)
  expect((await call("-", `{"a":${deep}}`)).result.line).toContain(deep)
})

test("a wait for stdin is announced, and ends on a signal", async () => {
  const { child, ended, says } = calling("-")
  await says(/Waiting for the end of --params on stdin/)
  child.kill("SIGINT")
  expect((await ended).code).toBe(130)
})
