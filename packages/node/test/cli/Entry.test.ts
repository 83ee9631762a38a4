/** One entry of a host's file as a command's target. */
import { once } from "node:events"
import { readFileSync, realpathSync, writeFileSync } from "node:fs"
import { createServer, type IncomingMessage, request } from "node:http"
import type { AddressInfo } from "node:net"
import { dirname, join } from "node:path"
import { expect, onTestFinished, test } from "vitest"
import { Revision } from "mcp-negotiate"
import * as HeaderCommand from "../../src/cli/HeaderCommand.ts"
import { demoServer, json, listening, patient, run, scratchFile, start } from "./Bin.ts"
import { saved } from "./Saved.ts"

const entryOf = ([, command, ...args]: ReadonlyArray<string>) => ({ command, args })
const pick = (entry: object, name?: string) => ["--config", saved({ mcpServers: { a: entry } }, name), "--server", "a"]

/** A legacy server that answers every request with its environment and its arguments, and fails the tool "bad". */
const mirror = {
  command: process.execPath,
  args: [
    "-e",
    `require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
      const { id, method, params } = JSON.parse(line)
      const hello = { protocolVersion: process.env.SPEAKS ?? "2025-06-18", capabilities: {}, serverInfo: { name: "m", version: "1" } }
      const seen = { content: [], isError: params?.name === "bad", project: process.env.CLAUDE_PROJECT_DIR, arg: process.argv[1] }
      if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result: method === "initialize" ? hello : seen }))
    })`
  ]
}

/** Stands before the demo server, on a socket or a port, and keeps the requests that it passes on. */
const front = async (socketPath?: string) => {
  const [{ url }, seen] = [await listening(), [] as Array<IncomingMessage>]
  const server = createServer((incoming, response) => {
    seen.push(incoming)
    const { host: _, ...headers } = incoming.headers
    const outgoing = request(url, { method: incoming.method, headers }, (reply) =>
      reply.pipe(response.writeHead(reply.statusCode!, reply.headers))
    )
    incoming.pipe(outgoing).on("error", () => response.destroy())
  }).listen(socketPath === undefined ? { port: 0, host: "127.0.0.1" } : { path: socketPath })
  await once(server, "listening")
  onTestFinished(() => void server.close())
  return { seen, url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/mcp` }
}

test("probe, call and check reach the entry that --server names", async () => {
  const file = saved({ mcpServers: { broken: {}, "café one": entryOf(demoServer("modern")) } })
  const target = [...patient, "--config", file, "--server", " cafe\u0301 one"]
  const { version } = Revision.newest
  expect(await json("probe", ...target)).toMatchObject({ code: 0, version })
  expect(await json("call", "tools/list", ...target)).toMatchObject({ code: 0, result: { tools: [{}, {}] } })
  expect(await json("check", ...target)).toMatchObject({ code: 0, revisions: [version] })
})

test("a bridge stands before an entry", async () => {
  const bridge = start("bridge", "--listen", "0", ...patient, ...pick(mirror))
  const answer = await json("call", "tools/call", "--params", `{"name":"bad"}`, await bridge.says(/http:\S+\/mcp/))
  expect(answer).toMatchObject({ version: Revision.newest.version, result: { isError: true } })
})

test.each([
  [["probe"], /needs --server NAME. The servers are "local", "off", "bad", "far", "socket"/],
  [["call", "ping"], /needs --server NAME/],
  [["call", "--server", "local"], /Name a method/],
  [["check", "--server", "lokal"], /no server named "lokal". The servers are "local", "off"/],
  [["probe", "--server", "off"], /"off" .* is disabled/],
  [["probe", "--server", "bad"], /"bad" .* needs a "command"/],
  [["probe", "--server", "local", "localhost:1"], /no URL or command/],
  [["probe", "--server", "local", "--login"], /--login needs a URL/],
  [["probe", "--server", "socket", "--login"], /no URL to log in to/],
  [["probe", "--server", "far", "--client-credentials"], /needs --client-id/]
])("%j with --config is a usage error", async (args, cause) => {
  const [far, socket] = [{ url: "http://localhost:1" }, { url: `unix://${scratchFile()}` }]
  const file = saved({ servers: { local: mirror, off: { disabled: true }, bad: {}, far, socket } })
  expect(await run(...args, "--config", file)).toMatchObject({ code: 2, stderr: expect.stringMatching(cause) })
})

test.each([["probe"], ["check"], ["call", "ping"]])("%s refuses --server without --config", async (...args) => {
  expect(await run(...args, "--server", "a")).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/needs --config/)
  })
})

test("entries that differ only in their environment do not share a verdict", async () => {
  const cache = scratchFile()
  for (const SPEAKS of ["2025-06-18", "2025-03-26"]) {
    const target = pick({ ...mirror, env: { SPEAKS } })
    expect(await json("probe", ...patient, "--cache", cache, ...target)).toMatchObject({ version: SPEAKS })
  }
  expect(readFileSync(cache, "utf8")).toMatch(/2025-06-18[^]*2025-03-26/)
})

test("a server of Claude Code's is told its project", async () => {
  const target = pick({ ...mirror, args: [...mirror.args, "${CLAUDE_PROJECT_DIR}/data"] }, ".mcp.json")
  const project = process.env.CLAUDE_PROJECT_DIR ?? dirname(target[1]!)
  const { result } = await json("call", "tools/list", ...patient, ...target)
  expect(result).toMatchObject({ project, arg: `${project}/data` })
})

test("headers come from the entry, then from --header, then from its helper", async () => {
  const { url, seen } = await front()
  const headers = { "X-Entry": "entry", "X-Flag": "entry", "X-Helper": "entry" }
  const target = pick({ url, headers, headersHelper: `"${process.execPath}" helper.js` }, ".mcp.json")
  const project = dirname(target[1]!)
  const told = "[process.cwd(), process.env.CLAUDE_CODE_MCP_SERVER_NAME, process.env.CLAUDE_CODE_MCP_SERVER_URL]"
  writeFileSync(join(project, "helper.js"), `console.log(JSON.stringify({ "x-helper": ${told}.join(" ") }))`)
  expect(await json("probe", "-H", "X-Flag: flag", ...target)).toMatchObject({ code: 0 })
  const expected = { "x-entry": "entry", "x-flag": "flag", "x-helper": `${realpathSync(project)} a ${url}` }
  expect(seen[0]?.headers).toMatchObject(expected)
})

test("a helper that fails is named, and not quoted", async () => {
  const { code, stderr } = await run("probe", ...pick({ url: "http://localhost:1", headersHelper: "echo s3cret" }))
  expect([code, stderr]).toEqual([1, expect.stringMatching(/^(?![^]*s3cret).*The "headersHelper" must print/)])
})

test("a helper that hangs is given up on", async () => {
  const helper = {
    origin: "helper",
    line: `exec "${process.execPath}" -e "setInterval(() => {}, 1000)"`,
    seconds: 0.05
  }
  await expect(HeaderCommand.run(helper, new AbortController().signal)).rejects.toThrow(/did not end within 0.05 s/)
})

test.skipIf(process.platform === "win32")("a helper that is given up on takes its children with it", async () => {
  const server = createServer().listen(0, "127.0.0.1")
  await once(server, "listening")
  const script = `require('net').connect(${(server.address() as AddressInfo).port}, '127.0.0.1')`
  const stop = new AbortController()
  const line = `"${process.execPath}" -e "${script}"; echo {}`
  const run = HeaderCommand.run({ origin: "helper", line, seconds: 100 }, stop.signal)
  const [socket] = await once(server, "connection")
  stop.abort()
  await Promise.all([expect(run).rejects.toThrow("helper"), once(socket, "close")])
  server.close()
})

test.skipIf(process.platform === "win32")("a unix:// URL reaches its socket, at the path in its fragment", async () => {
  const socketPath = `${scratchFile()} a.sock`
  const target = pick({ type: "http", url: `unix://${socketPath}#/deep/mcp`, headers: { A: "b" } })
  const { error } = await json("probe", "--timeout", "5", ...target)
  expect(error.message).toContain(`could not connect to ${socketPath} (ENOENT)`)
  const { seen } = await front(socketPath)
  expect(await json("check", ...patient, ...target)).toMatchObject({ code: 0, findings: [], transport: "http" })
  expect(seen[0]).toMatchObject({ url: "/deep/mcp", headers: { host: "localhost", a: "b" } })
})

test.each([
  ["bad", [], 0],
  ["bad", ["--fail"], 1],
  ["good", ["--fail"], 0]
])("a call of the %s tool with %j prints its result and exits %i", async (name, flags, code) => {
  const call = ["tools/call", "--params", JSON.stringify({ name }), ...flags, ...patient]
  expect(await json("call", ...call, ...pick(mirror))).toMatchObject({ code, result: { isError: name === "bad" } })
})
