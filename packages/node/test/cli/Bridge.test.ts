import { once } from "node:events"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { afterEach, expect, it, onTestFinished, vi } from "vitest"
import { bin, demoServer, forecast, json, patient, run, start } from "./Bin.ts"

afterEach(() => vi.unstubAllEnvs())

it("takes a modern stdio client to a legacy server", async () => {
  const bridge = ["--", process.execPath, bin, "bridge", ...demoServer("legacy")]
  const report = await json("call", ...forecast, "--mode", "modern", ...patient, ...bridge)
  expect(report).toMatchObject({ code: 0, era: "modern", serverInfo: { name: "demo-server" } })
  expect(JSON.stringify(report.result)).toContain("Oslo")
})

it("asks for its token, and sends the server its own headers and none of the client's", async () => {
  const seen: Array<unknown> = []
  const upstream = createServer(({ headers }, response) => {
    seen.push([headers.authorization, headers.cookie, headers["x-key"]])
    const result = { resultType: "complete", supportedVersions: ["2026-07-28"], capabilities: {} }
    response.setHeader("content-type", "application/json").end(JSON.stringify({ jsonrpc: "2.0", id: 1, result }))
  }).listen(0, "127.0.0.1")
  onTestFinished(() => void upstream.close())
  await once(upstream, "listening")
  vi.stubEnv("MCP_NEGOTIATE_TOKEN", "sesame\n")
  const target = `http://127.0.0.1:${(upstream.address() as AddressInfo).port}/mcp`
  const bridge = start("bridge", "--listen", "0", "-H", "X-Key: own", target)
  const url = await bridge.says(/http:\S+\/mcp/)
  for (const headers of [{}, { authorization: "Bearer sesam" }, { authorization: "sesame" }] as const) {
    const { status, headers: given } = await fetch(url, { method: "POST", headers: headers as Record<string, string> })
    expect([status, given.get("www-authenticate")]).toEqual([401, "Bearer"])
  }
  expect(await json("probe", url, "-H", "Authorization: Bearer sesame", "-H", "Cookie: a=b")).toMatchObject({ code: 0 })
  expect(seen).toEqual([[undefined, undefined, "own"]])
  bridge.child.kill()
  const { stdout, stderr } = await bridge.ended
  expect(stdout + stderr).not.toContain("deprecated")
})

it("keeps the token from the server's environment, passes its stderr on, and says why it could not start", async () => {
  vi.stubEnv("MCP_NEGOTIATE_TOKEN", "sesame")
  const server = ["--", process.execPath, "-e", "console.error('token: ' + process.env.MCP_NEGOTIATE_TOKEN)"]
  const bridge = start("bridge", ...server)
  const params = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "host", version: "1" } }
  bridge.child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id: 1, method: "initialize", params })}\n`)
  await once(bridge.child.stdout, "data")
  bridge.child.stdin.end()
  const { code, stdout, stderr } = await bridge.ended
  expect([code, stderr.split("\n")[0]]).toEqual([0, "token: undefined"])
  expect(JSON.parse(stdout).error.message).toMatch(/Behind the bridge: .*exited with code 0/)
})

it.each([
  ["no-such-mcp-server", "was not found"],
  ["./no/such/server", "was not found"],
  [import.meta.filename, "is not executable"]
])("does not listen for the command %s", async (command, cause) => {
  const { code, stderr } = await run("bridge", "--listen", "0", "--", command)
  expect([code, stderr]).toEqual([1, expect.stringContaining(`${JSON.stringify(command)} ${cause}`)])
  expect(stderr).not.toContain("Listening")
})

it.each([
  // The bad pool is a second refusal, so that nothing listens beyond loopback even if the first one fails.
  [["--listen", "0.0.0.0:0", "--pool", "0"], "MCP_NEGOTIATE_TOKEN"],
  [["--listen", "0.0.0.0:0", "--no-auth", "--pool", "0"], "--pool must be a whole number above zero"],
  [["--no-auth"], "--no-auth needs --listen"]
])("refuses %j", async (options, message) => {
  vi.stubEnv("MCP_NEGOTIATE_TOKEN", " ")
  const { code, stderr } = await run("bridge", ...options, ...demoServer())
  expect(code).toBe(2)
  expect(stderr).toContain(message)
})
