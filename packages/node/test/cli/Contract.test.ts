import { spawnSync } from "node:child_process"
import { once } from "node:events"
import { closeSync, existsSync, openSync, readFileSync, writeFileSync } from "node:fs"
import { createServer, request, type RequestListener } from "node:http"
import type { AddressInfo } from "node:net"
import { text } from "node:stream/consumers"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { version } from "../../src/Version.ts"
import { bin, demoServer, fixture, forecast, json, listening, patient, run, scratchFile, start } from "./Bin.ts"

const controls = /(?!\n)[\p{Cc}\p{Bidi_Control}]/u
const _meta = {
  "io.modelcontextprotocol/protocolVersion": "2026-07-28",
  "io.modelcontextprotocol/clientCapabilities": {}
}

const scripted = async (listener?: RequestListener) => {
  const server = createServer(listener).listen(0, "127.0.0.1")
  await once(server, "listening")
  onTestFinished(() => server.close().closeAllConnections())
  const { port } = server.address() as AddressInfo
  return { server, port, url: `http://127.0.0.1:${port}/mcp` }
}

describe("usage", () => {
  it("--version and --help answer on stdout", async () => {
    expect(await run("--version")).toEqual({ code: 0, stdout: `${version}\n`, stderr: "" })
    expect(await run("--help")).toMatchObject({ code: 0, stdout: expect.stringMatching(/probe[^]*demo-server/) })
    expect(await run("call", "-h")).toMatchObject({ code: 0, stdout: expect.stringMatching(/--params[^]*--cache/) })
  })

  it("a mistake exits 2 with one line on stderr, or with an object on stdout under --json", async () => {
    expect(await run()).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining("Usage:") })
    expect(await run("prob")).toEqual({ code: 2, stdout: "", stderr: expect.stringMatching(/^.*"prob".*probe.*\n$/) })
    expect(await json("probe", "--nope")).toEqual({
      code: 2,
      error: { tag: "UsageError", message: expect.stringContaining("--nope") },
      trace: []
    })
  })
})

it.skipIf(!existsSync("/dev/full"))("a stdout that cannot be written is a failure, told on stderr", () => {
  const stdout = openSync("/dev/full", "w")
  onTestFinished(() => closeSync(stdout))
  const ended = spawnSync(process.execPath, [bin, "--version", "--json"], {
    stdio: ["ignore", stdout],
    encoding: "utf8"
  })
  expect(ended).toMatchObject({ status: 1, stderr: expect.stringMatching(/^✗ .*ENOSPC.*\n$/) })
})

describe("probe", () => {
  it("prints the verdict first, then the numbered exchange", async () => {
    const { code, stdout } = await run("probe", ...patient, ...demoServer("legacy"))
    expect(code).toBe(0)
    expect(stdout).toMatch(/^✓ Agreed on 2025-11-25 \(legacy\) with demo-server \S+ over stdio\n/)
    expect(stdout).toMatch(/Sent +Came back +Meaning\n +1 +server\/discover[^]*\n +2 +initialize/)
  })

  it("prints exactly the contract's fields under --json", async () => {
    expect(await json("probe", (await listening()).url.replace("http://", ""))).toEqual({
      code: 0,
      era: "modern",
      version: "2026-07-28",
      transport: "http",
      serverInfo: { name: "demo-server", version },
      trace: expect.arrayContaining([expect.objectContaining({ rule: "probe.discovered" })])
    })
  })

  it("reports a pinned or lazy version only if the server bears it out", async () => {
    const { url } = await listening("legacy")
    expect(await json("probe", "--mode", "2026-07-28", url)).toMatchObject({
      code: 1,
      error: { tag: "VersionMismatch" }
    })
    expect(await json("probe", "--opening", "lazy", url)).toMatchObject({ code: 0, era: "legacy" })
  })

  it("fails in a sentence on a closed port and on a missing command", async () => {
    const { server, url } = await scripted()
    server.close()
    for (const [target, cause] of [
      [[url], "ECONNREFUSED"],
      [["--", "no-such-server"], "not found"]
    ] as const) {
      const { code, stdout, stderr } = await run("probe", ...target)
      expect({ code, stdout }).toEqual({ code: 1, stdout: "" })
      expect(stderr).toMatch(new RegExp(`ConnectionFailed: The server is unreachable: .*${cause}`))
      expect(stderr).not.toMatch(/^\s+at /m)
    }
  })

  it("sends headers, and shows neither them nor the query", async () => {
    const seen: Array<unknown> = []
    const { url } = await scripted(({ headers }, response) => {
      seen.push(headers.authorization)
      response.writeHead(401).end()
    })
    const { code, stderr } = await run("probe", `${url}?key=hunter2`, "-H", "Authorization:Bearer hunter2")
    expect(new Set(seen)).toEqual(new Set(["Bearer hunter2"]))
    expect(code).toBe(1)
    expect(stderr).toContain("401")
    expect(stderr).not.toContain("hunter2")
  })

  it("gives up on a silent server at --timeout", async () => {
    const report = await json("probe", "--timeout", "0.2", (await scripted()).url)
    expect(report).toMatchObject({ code: 1, error: { tag: "TimedOut", message: expect.stringContaining("0.2 s") } })
  })
})

describe("call", () => {
  it("takes params with a byte order mark, and prints the result last", async () => {
    const params = `\ufeff{"name":"echo","arguments":{"text":"é 世界"}}\r\n`
    const { stdout } = await run("call", "tools/call", "--params", params, ...demoServer())
    expect(JSON.parse(stdout.slice(stdout.indexOf("\n{"))).content).toEqual([{ type: "text", text: "é 世界" }])
  })

  it("reports the verdict as it is after the call", async () => {
    const report = await json("call", ...forecast, "--opening", "lazy", (await listening("legacy")).url)
    expect(report).toMatchObject({ code: 0, era: "legacy", version: "2025-11-25", serverInfo: { name: "demo-server" } })
  })

  it("skips the probe with --cache, and warns of a damaged one on stderr", async () => {
    const [cache, { url }] = [scratchFile(), await listening("legacy")]
    writeFileSync(cache, `{"format":`)
    const call = () => run("call", "tools/list", "--json", "--cache", cache, url)
    const [first, second] = [await call(), await call()]
    expect(JSON.parse(first.stdout).trace).toContainEqual(expect.objectContaining({ rule: "probe.legacy" }))
    expect(first.stderr).toMatch(/^warning: .* is damaged/m)
    expect(second.code).toBe(0)
    expect(second.stdout + second.stderr).not.toMatch(/server\/discover|warning/)
  })

  it("flushes a large result whole through a pipe, and ends quietly if the reader leaves", async () => {
    const args = ["large", ...patient, ...fixture("awkward-server")]
    expect((await json("call", ...args)).result.text).toHaveLength(2_000_000)
    const { child, ended } = start("call", ...args)
    child.stdout.once("data", () => child.stdout.destroy())
    expect(await ended).toMatchObject({ code: 0, stderr: expect.not.stringContaining("EPIPE") })
  })

  it("sends and prints numbers with their digits", async () => {
    const params = `{"id": 9007199254740993, "in": {"price": 1.0, "far": [1e400]}}`
    const call = (...args: Array<string>) =>
      run("call", "mirror", "--params", params, ...args, ...patient, ...fixture("awkward-server"))
    expect((await call("--json")).stdout).toContain(params.slice(1, -1).replaceAll(" ", ""))
    expect((await call()).stdout).toContain(
      `"id": 9007199254740993,\n  "in": {\n    "price": 1.0,\n    "far": [\n      1e400\n`
    )
  })

  it("prints none of a peer's control characters, and loses none from JSON", async () => {
    const call = (...args: Array<string>) => run("call", ...args, ...patient, ...fixture("awkward-server"))
    const [plain, asJson, refused] = [await call("escapes"), await call("escapes", "--json"), await call("refuse")]
    for (const { stdout, stderr } of [plain, asJson, refused]) expect(stdout + stderr).not.toMatch(controls)
    expect(plain.stdout).toContain("with awkward 1")
    expect(plain.stderr).toContain("A banner")
    expect(JSON.parse(asJson.stdout).result.text).toBe("\x1b]0;title\x07\x1b[2J\u009b31m\u202e\r")
    expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining(`error 7: nope {"retry":false}`) })
  })

  it("gives up on an unanswered request at --timeout", async () => {
    const report = await json("call", "m", "--mode", "2026-07-28", "--timeout", "0.2", (await scripted()).url)
    expect(report).toMatchObject({
      code: 1,
      error: { tag: "TimedOut", message: expect.stringContaining("may have run") }
    })
  })

  it.each(["modern", "2026-07-28"])("says that a legacy server may never answer in --mode %s", async (mode) => {
    const silent = [process.execPath, "-e", "process.stdin.resume()"]
    const { code, stderr } = await run("call", "m", "--mode", mode, "--timeout", "2", "--", ...silent)
    expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringMatching(/^Waiting.*legacy server may never/) })
  })

  it.each([
    ["SIGINT", 130],
    ["SIGTERM", 143]
  ] as const)("says what it waits for, and on %s ends the server before it exits", async (signal, code) => {
    const file = scratchFile()
    const { child, says, ended } = start("call", "hang", ...patient, ...fixture("awkward-server", file))
    await says(/Waiting for the answer to hang/)
    const pid = await vi.waitUntil(() => Number(readFileSync(file, { encoding: "utf8", flag: "a+" })), 60_000)
    child.kill(signal)
    expect(await ended).toMatchObject({ code, stdout: "" })
    expect(() => process.kill(pid, 0)).toThrow("ESRCH")
  })
})

describe("demo-server", () => {
  it("checks arguments, survives bad lines, and answers everything before it exits at the end of stdin", async () => {
    const { child, ended } = start("demo-server")
    const calls = [
      { name: "echo", arguments: { text: 5 } },
      { name: "get_forecast", arguments: { city: "Oslo", days: 0 } },
      { name: "constructor" },
      { name: "get_forecast", arguments: { city: "Oslo", days: 1 } }
    ].map((params, id) => ({ jsonrpc: "2.0", id, method: "tools/call", params: { ...params, _meta } }))
    child.stdin.end(["{", ...calls.map((call) => JSON.stringify(call)), ""].join("\n"))
    const { code, stdout } = await ended
    const answers = stdout.trimEnd().split("\n")
    const invalid = (field: string) => ({ isError: true, content: [{ text: expect.stringContaining(field) }] })
    expect(code).toBe(0)
    expect(answers.map((line) => JSON.parse(line)).sort((a, b) => (a.id ?? -1) - (b.id ?? -1))).toMatchObject([
      { error: { code: -32700 } },
      { result: invalid("text") },
      { result: invalid("days") },
      { error: { code: -32602 } },
      { result: { content: [{ text: "Oslo: sunny for 1 day" }] } }
    ])
  })

  it("lists the schemas that it checks", async () => {
    expect((await json("call", "tools/list", ...demoServer())).result.tools).toMatchObject([
      { name: "echo", inputSchema: { type: "object", required: ["text"] } },
      { name: "get_forecast", inputSchema: { properties: { days: { type: "integer" } }, required: ["city", "days"] } }
    ])
  })

  it("names a port that is taken", async () => {
    const { port } = await scripted()
    expect(await run("demo-server", "--listen", `:${port}`)).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(new RegExp(`${port}.*in use`))
    })
  })

  it("answers a request that is on its way when SIGTERM comes", async () => {
    const { url, child, ended } = await listening()
    const headers = { "content-type": "application/json", expect: "100-continue" }
    const modern = { "mcp-protocol-version": "2026-07-28", "mcp-method": "tools/list" }
    const post = request(url, { method: "POST", headers: { ...headers, ...modern } })
    await once(post, "continue")
    child.kill("SIGTERM")
    await vi.waitFor(() => expect(fetch(url)).rejects.toThrow(), 60_000)
    post.end(JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/list", params: { _meta } }))
    const [response] = await once(post, "response")
    expect(JSON.parse(await text(response))).toMatchObject({ jsonrpc: "2.0" })
    expect((await ended).code).toBe(143)
  })
})

it("demo shows a fallback, a modern verdict, two clear failures and a retry", async () => {
  const { code, stdout } = await run("demo")
  expect(code).toBe(0)
  expect(stdout.split(/^── \d\. /m).slice(1)).toEqual([
    expect.stringMatching(/✓ Agreed on 2025-11-25 .* over stdio[^]*Oslo: sunny for 2 days/),
    expect.stringMatching(/✓ Agreed on 2026-07-28 .* over http[^]*Oslo: sunny for 2 days/),
    expect.stringMatching(/✗[^]*legacy\s+server/),
    expect.stringMatching(/✗ VersionMismatch[^]*2026-07-28[^]*2027-01-15/),
    expect.stringMatching(/✓ Agreed on 2026-07-28[^]*-32022[^]*Oslo: sunny for 2 days/)
  ])
})
