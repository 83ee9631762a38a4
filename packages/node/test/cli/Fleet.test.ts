import { chmodSync, existsSync, readdirSync, writeFileSync } from "node:fs"
import { basename, dirname } from "node:path"
import { expect, it } from "vitest"
import { freePort } from "../../../../test/FreePort.mjs"
import { demoServer, listening, run, scratchFile, start } from "./Bin.ts"
import { configOf, entryOf, operated, serving } from "./Operator.ts"

it("names the root and each path, reports what is broken, and starts a server only for its own client", async () => {
  const config = configOf({
    "old one": entryOf(demoServer("legacy")),
    "a/b": entryOf(operated),
    idle: entryOf(operated),
    missing: { command: "no-such-mcp-server" },
    unset: { url: "${NO_SUCH_VARIABLE}" },
    "..": entryOf(operated),
    off: entryOf(operated, { disabled: true })
  })
  const { url, answer, call, stop } = await serving("bridge", ...config)
  expect((await answer("/old%20one/mcp", "tools/list")).result.tools).toHaveLength(2)
  expect((await answer("/missing/mcp", "tools/list")).error.message).toContain("was not found")
  expect((await answer("/unset/mcp", "tools/list")).error.message).toContain("NO_SUCH_VARIABLE")
  expect((await answer("/a%2Fb/mcp", "who")).result.pid).toBeGreaterThan(0)
  expect((await call("/off/mcp", "who")).status).toBe(404)
  const [before, after] = (await stop()).split(`Listening on ${url}\n`)
  expect(url).toMatch(/^http:\/\/127.0.0.1:\d+$/)
  expect(before).toMatch(/server=missing .*was not found.*\n.*server=unset .*is not set.*\n.*server=\.\. .*Rename it/)
  expect(after?.match(/(?<=^ {2}).*/gm)).toEqual(
    ["old%20one", "a%2Fb", "idle", "missing", "unset"].map((name) => `/${name}/mcp`)
  )
  expect(after?.match(/stderr server=\S+/g)).toEqual(["stderr server=a/b"])
  expect(after).not.toContain("request")
})

it("looks for a command where its entry would start it", async () => {
  const file = scratchFile()
  writeFileSync(file, "#!/bin/sh\n")
  chmodSync(file, 0o755)
  const [cwd, name] = [dirname(file), basename(file)]
  const config = configOf({
    here: { command: `./${name}`, cwd },
    listed: { command: name, env: { PATH: cwd } },
    filed: { command: process.execPath, cwd: file },
    spaced: { url: "http://localhost/mcp", headers: { "Bad Name": "a" } },
    nowhere: { command: process.execPath, cwd: `${file}-folder` }
  })
  const log = await (await serving("bridge", ...config)).stop()
  expect(log.match(/warning .*/g)).toEqual(
    [/=filed .*working directory/, /=spaced .*a space/, /=nowhere .*working directory/].map((line) =>
      expect.stringMatching(line)
    )
  )
})

it("runs an entry's helper for its first client, and again after it has failed", async () => {
  const [{ url }, printed, runs] = [await listening(), scratchFile(), scratchFile()]
  const config = configOf({ helped: { url, headersHelper: `echo >> "${runs}"; cat "${printed}"` } })
  const { answer } = await serving("bridge", ...config)
  expect(existsSync(runs)).toBe(false)
  expect((await answer("/helped/mcp", "tools/list")).error.message).toContain("headersHelper")
  writeFileSync(printed, "{}")
  expect((await answer("/helped/mcp", "tools/list")).result.tools).toHaveLength(2)
})

it("refuses an entry that has been pointed at the bridge itself", async () => {
  const port = await freePort()
  const config = configOf({ weather: { url: `http://localhost:${port}/weather/mcp` } })
  await start("bridge", "--listen", String(port), ...config).says(/server=weather .*this bridge's own[^]*Listening/)
  const { stderr } = await run("probe", `127.0.0.1:${port}/weather/mcp`)
  expect(stderr).toContain("this bridge's own")
})

it("records each entry under its own name, and serves one alone with --server", async () => {
  const [config, folder] = [configOf({ a: entryOf(operated), "b/c": entryOf(operated) }), scratchFile()]
  const [all, one] = [
    await serving("bridge", "--record", folder, ...config),
    await serving("bridge", "--server", "a", ...config)
  ]
  for (const name of ["a", "b%2Fc"]) await all.answer(`/${name}/mcp`, "who")
  expect(readdirSync(folder).sort()).toEqual([expect.stringMatching(/-a\.json$/), expect.stringMatching(/-b_c\.json$/)])
  await one.answer("/mcp", "who")
  expect(await one.metrics()).toMatchObject({ 'request_duration_seconds_count{server="a"}': 1 })
})

it("lets no entry take the place of the health check", async () => {
  const { at, says } = await serving(
    "bridge",
    "--path",
    "/",
    ...configOf({ healthz: entryOf(operated), a: entryOf(operated) })
  )
  await says(/server=healthz .*Rename it[^]*\n {2}\/a\/\n/)
  expect((await fetch(at("/healthz"))).status).toBe(200)
})

it("keeps equal entries apart, and one's crash from the other", async () => {
  const { answer, metrics } = await serving("bridge", ...configOf({ a: entryOf(operated), b: entryOf(operated) }))
  const pid = async (name: string) => (await answer(`/${name}/mcp`, "who")).result.pid
  const [a, b] = [await pid("a"), await pid("b")]
  expect((await answer("/a/mcp", "crash")).error.message).toContain("exited with code 3")
  expect(new Set([a, b, await pid("a"), await pid("b")]).size).toBe(3)
  expect(await metrics()).toMatchObject({
    'restarts_total{server="a"}': 1,
    'restarts_total{server="b"}': 0,
    'requests_total{server="a",era="modern",version="2026-07-28",outcome="failed"}': 1,
    'requests_total{server="b",era="modern",version="2026-07-28",outcome="ok"}': 2,
    'request_duration_seconds_count{server="a"}': 3
  })
})

it("counts sessions and the last legacy request, in series that no peer adds to", async () => {
  const config = configOf({ 'a "b"\n': entryOf(operated) })
  const { at, call, initialize, metrics } = await serving("bridge", "--limit", "memoryBytes=9000000", ...config)
  const [path, server] = ["/a%20%22b%22%0A/mcp", String.raw`server="a \"b\"\n"`]
  const [before, began] = [await metrics(), Date.now()]
  const session = { "mcp-session-id": (await initialize(path)).headers.get("mcp-session-id")! }
  for (const version of ["2099-01-01", "x"]) await call(path, "invented", {}, "a new name", version)
  await call("/invented/mcp", "invented")
  const after = await metrics()
  expect(Object.keys(after)).toEqual(Object.keys(before))
  expect(before[`last_request_timestamp_seconds{${server},era="legacy"}`]).toBe(0)
  expect(after).toMatchObject({
    memory_limit_bytes: 9_000_000,
    memory_used_bytes: expect.toSatisfy((bytes) => bytes > 0),
    [`open_sessions{${server}}`]: 1,
    [`requests_total{${server},era="legacy",version="2025-06-18",outcome="ok"}`]: 1,
    [`requests_total{${server},era="none",version="none",outcome="refused"}`]: 2,
    [`last_request_timestamp_seconds{${server},era="legacy"}`]: expect.toSatisfy((time) => time >= began / 1000)
  })
  await fetch(at(path), { method: "DELETE", headers: session })
  expect((await metrics())[`open_sessions{${server}}`]).toBe(0)
})

it("tells a new connection that it is draining, and finishes the call in flight", async () => {
  const { at, answer, child, says, ended } = await serving("bridge", ...operated)
  const health = async () => (await fetch(at("/healthz"), { headers: { connection: "close" } })).status
  const held = answer("/mcp", "hold")
  const pid = Number(await says(/(?<=holding as )\d+(?=\.)/))
  expect(await health()).toBe(200)
  child.kill()
  let status = 200
  while (status === 200) status = await health()
  expect(status).toBe(503)
  process.kill(pid, "SIGUSR2")
  expect((await held).result.held).toBe(true)
  expect((await ended).code).toBe(143)
})

it.each([
  [[], "--config needs --listen"],
  [["--listen", "0", "http://localhost/mcp"], "Give no URL"],
  [["--listen", "0", "-H", "A: b"], "--header"],
  [["--listen", "0"], "is disabled"]
])("refuses a file with %j", async (options, message) => {
  const { code, stderr } = await run("bridge", ...configOf({ off: { command: "x", disabled: true } }), ...options)
  expect([code, stderr]).toEqual([2, expect.stringContaining(message)])
})
