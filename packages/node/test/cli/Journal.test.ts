import { once } from "node:events"
import { expect, it } from "vitest"
import { start } from "./Bin.ts"
import { configOf, entryOf, messageOf, operated, serving } from "./Operator.ts"

const linesOf = (log: string) =>
  log.split(/[\r\n\u0085\u2028\u2029]/).filter((line) => !/^(Listening on | {2}\/|$)/.test(line))

it("logs a session, a negotiation, requests and a restart, with no payload, credential or session id", async () => {
  const config = configOf({ weather: entryOf(operated, { env: { API_KEY: "a-secret-key" } }) })
  const { initialize, post, stop } = await serving("bridge", "--log", "json", ...config)
  const session = (await initialize("/weather/mcp")).headers.get("mcp-session-id")!
  for (const method of ["crash", "who"]) {
    const message = { jsonrpc: "2.0", id: 2, method, params: { text: "a private text" } }
    await (await post("/weather/mcp", message, { "mcp-session-id": session })).text()
  }
  const log = await stop()
  const lines = linesOf(log).map((line) => JSON.parse(line))
  const of = (event: string) => lines.filter((line) => line.event === event)
  expect(of("request").at(-1)).toEqual({
    time: expect.stringMatching(/^\d{4}-.*Z$/),
    event: "request",
    server: "weather",
    client: "old host",
    version: "2025-06-18",
    serverVersion: "2026-07-28",
    method: "who",
    ms: expect.any(Number),
    outcome: "ok"
  })
  expect(of("request").map(({ outcome }) => outcome)).toEqual(["ok", "failed", "ok"])
  expect(of("session").map(({ outcome }) => outcome)).toEqual(["opened", "closed"])
  expect(of("negotiation")[0]).toMatchObject({ server: "weather", serverVersion: "2026-07-28", outcome: "ok" })
  expect(of("restart")).toMatchObject([{ server: "weather", reason: expect.stringContaining("code 3") }])
  expect(of("warning")).toMatchObject([{ server: "weather", message: expect.stringContaining("code 3") }])
  expect(of("stderr")[0].message).toBe("started with [hidden]")
  for (const secret of ["a private text", "a-secret-key", session]) expect(log).not.toContain(secret)
})

it.each(["json", "text"])("lets neither a client nor a server forge a line of %s", async (format) => {
  const forged = `{"event":"request","method":"forged"}\n2026-01-01T00:00:00.000Z request method=forged`
  const text = `" outcome=forged\r\n${forged}\u2028${forged}\u0085\x1b[2J\u202e`
  const { answer, post, says, stop } = await serving("bridge", "--log", format, ...operated)
  await answer("/mcp", "say", { text: `${text}\n` }, text)
  await post("/mcp", messageOf(text + "x".repeat(100_000)))
  await says(/u202e"\}?\n/)
  const lines = linesOf(await stop())
  for (const line of lines) {
    expect(line).toMatch(format === "json" ? /^\{"time":"/ : /^\S+Z \w+( \w+=([\w./-]+|"([^"\\]|\\.)*"))+$/)
    expect(line).toMatch(/^[ -~…]{1,1000}$/)
    expect(line.replaceAll(/"([^"\\]|\\.)*"/g, "")).not.toContain("forged")
  }
  expect(lines.filter((line) => /^([\d:.TZ-]+ |[^,]+,"event":")request/.test(line))).toHaveLength(2)
})

it("hides a credential that comes in two pieces, and quotes no broken message", async () => {
  const config = configOf({ a: entryOf(operated, { env: { API_KEY: "a-secret-key" } }) })
  const { answer, says, stop } = await serving("bridge", "--log", "json", ...config)
  await answer("/a/mcp", "say", { text: "first\nkey=a-sec" })
  await says(/"first"/)
  await answer("/a/mcp", "say", { text: "ret-key, with no end" })
  await answer("/a/mcp", "spill", { text: "a private text" })
  await answer("/a/mcp", "crash")
  const said = linesOf(await stop()).flatMap((line) => JSON.parse(line).message ?? [])
  expect(said.map(String).sort()).toEqual([
    'Skipped a line from the server that is not JSON-RPC: "…"',
    expect.stringMatching(/^The .*code 3[^\\]*$/),
    "first",
    "key=[hidden], with no end",
    "started with [hidden]"
  ])
})

it("logs on stdio too, and leaves stdout to the protocol", async () => {
  const { child, ended } = start("bridge", "--log", "text", ...operated)
  child.stdin.write(`${JSON.stringify(messageOf("who"))}\n`)
  await once(child.stdout, "data")
  child.stdin.end()
  const { stdout, stderr } = await ended
  expect(JSON.parse(stdout).result.pid).toBeGreaterThan(0)
  expect(stderr).toMatch(
    /Z request server=default client=host version=2026-07-28 serverVersion=2026-07-28 method=who ms=[\d.]+ outcome=ok\n/
  )
})

it("goes on serving while nobody reads its log, drops the server's lines first, and says how many", async () => {
  const { answer, child, says } = await serving("bridge", "--log", "json", ...operated)
  child.stderr.pause()
  for (const _ of Array(10)) await answer("/mcp", "say", { text: `${"x".repeat(999)}\n`.repeat(500) })
  await answer("/mcp", "after")
  child.stderr.resume()
  await says(/"method":"after"/)
  expect(Number(await says(/(?<="event":"dropped","lines":)\d+(?=\})/))).toBeGreaterThan(1000)
})
