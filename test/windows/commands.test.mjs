import assert from "node:assert/strict"
import { randomUUID } from "node:crypto"
import { readdirSync } from "node:fs"
import { createServer } from "node:http"
import { join } from "node:path"
import { json as bodyOf } from "node:stream/consumers"
import { test } from "node:test"
import { Mcp } from "mcp-negotiate"
import { ChildProcessTransport } from "mcp-negotiate/node"
import { authority, browse } from "./Authority.mjs"
import { batch, bin, folder, json, listen, node, patient, program, saved, start } from "./Scene.mjs"

const forecast = { name: "get_forecast", arguments: { city: "Tromsø", days: 2 } }

void test("demo shows its negotiations", async (t) => {
  const { code, stdout } = await start(t, [bin, "demo"]).ended
  assert.equal(code, 0)
  assert.match(stdout, /Oslo: sunny for 2 days/)
})

void test("call reaches a legacy server behind a batch file", async (t) => {
  const call = ["call", "tools/call", "--params", JSON.stringify(forecast), ...patient]
  const { era, result } = await json(t, [...call, "--", batch(bin), "demo-server", "--era", "legacy"])
  assert.equal(era, "legacy")
  assert.match(result.content[0].text, /Tromsø/)
})

void test("check --config reads a file from Notepad, and checks each entry", async (t) => {
  const mcpServers = { demo: { command: "node", args: [bin, "demo-server"] }, off: { command: "x", disabled: true } }
  const file = saved("config.json", `\ufeff${JSON.stringify({ mcpServers }, null, 2).replaceAll("\n", "\r\n")}`)
  const { code, stdout } = await start(t, [bin, "check", ...patient, "--config", file]).ended
  assert.equal(code, 0, stdout)
  assert.match(stdout, /demo.*2026-07-28/s)
})

void test("bridge serves a legacy server to a modern client, on stdio", async (t) => {
  const bridge = [bin, "bridge", ...patient, "--", node, bin, "demo-server", "--era", "legacy"]
  const client = await Mcp.connect(ChildProcessTransport.make(node, bridge), { mode: "modern" })
  t.after(() => client.close())
  assert.match((await client.request("tools/call", forecast)).content[0].text, /Tromsø/)
})

void test("bridge --config finds a command on the entry's Path or in its folder, and names one that is missing", async (t) => {
  const place = join(batch(bin, "demo-server"), "..")
  const mcpServers = {
    onPath: { command: "server", env: { pAtH: `${place};\${env:PATH}` } },
    inFolder: { command: "server", cwd: place },
    missing: { command: "server" }
  }
  const bridge = start(t, [bin, "bridge", "--listen", "0", "--config", saved("config.json", { mcpServers })])
  const origin = await bridge.says("stderr", /http:\/\/127\.0\.0\.1:\d+(?=\s)/)
  const { result } = await json(t, ["call", "tools/list", ...patient, `${origin}/onPath/mcp`])
  assert.equal(result?.tools.length, 2)
  bridge.child.kill()
  const troubles = (await bridge.ended).stderr.split("\n").filter((line) => line.includes("was not found"))
  assert.deepEqual(
    troubles.map((line) => /onPath|inFolder|missing/.exec(line)?.[0]),
    ["missing"]
  )
})

void test("login keeps tokens under LOCALAPPDATA, and four processes refresh them once", async (t) => {
  const { url, access, grants } = await authority(t)
  // Node refuses to start a batch file with no shell, which must leave the user with the URL.
  const env = { LOCALAPPDATA: folder(), XDG_STATE_HOME: "", BROWSER: saved("browser.cmd", "") }
  const login = start(t, [bin, "login", url], { env })
  await browse(await login.says("stderr", /http:\S+\/authorize\S+(?=\n)/))
  const { code, stderr } = await login.ended
  assert.equal(code, 0, stderr)
  assert.match(stderr, /open the URL yourself/)
  access.clear()
  const probes = await Promise.all([1, 2, 3, 4].map(() => json(t, ["probe", ...patient, url], { env })))
  assert.deepEqual(
    probes.map(({ era }) => era),
    Array(4).fill("modern")
  )
  assert.deepEqual(grants, ["authorization_code", "refresh_token"])
  assert.equal(readdirSync(join(env.LOCALAPPDATA, "mcp-negotiate")).length, 1)
  assert.equal((await json(t, ["logout", url], { env })).removed, true)
  assert.deepEqual(readdirSync(join(env.LOCALAPPDATA, "mcp-negotiate")), [])
})

/** Answers with the request's path and headers. */
const mirror = () =>
  createServer(async (request, response) => {
    const { url, headers } = request
    const result = { resultType: "complete", supportedVersions: ["2026-07-28"], capabilities: {}, url, headers }
    const reply = JSON.stringify({ jsonrpc: "2.0", id: (await bodyOf(request)).id, result })
    response.writeHead(200, { "content-type": "application/json" }).end(reply)
  })

void test("a pipe:// URL reaches its named pipe", async (t) => {
  const name = `mcp-${randomUUID()}`
  await listen(t, mirror(), `\\\\.\\pipe\\${name}`)
  const file = saved("mcp.json", { servers: { a: { url: `pipe:///pipe/${name}#/deep/mcp` } } })
  const { result } = await json(t, ["call", "look", ...patient, "--config", file, "--server", "a"])
  assert.equal(result.url, "/deep/mcp")
})

void test("headers read a variable in any case, from a flag, a helper and Codex's fields", async (t) => {
  const url = `http://127.0.0.1:${await listen(t, mirror())}/mcp`
  const helper = saved("helper.mjs", "console.log(JSON.stringify({ helper: process.env.CLAUDE_CODE_MCP_SERVER_NAME }))")
  const file = saved(
    "config.toml",
    `[mcp_servers.a]\nurl = '${url}'\nbearer_token_env_var = 'MY_KEY'\nenv_http_headers = { named = 'my_key' }\nhttp_headers_helper = 'node "${helper}"'`
  )
  const call = ["call", "look", ...patient, "-H", "flag: ${MY_KEY}", "--config", file, "--server", "a"]
  const { result } = await json(t, call, { env: { My_Key: "k", CLAUDE_CODE_MCP_SERVER_NAMe: "inherited" } })
  const { authorization, named, flag, helper: helped } = result.headers
  assert.deepEqual([authorization, named, flag, helped], ["Bearer k", "k", "k", "a"])
})

/** Runs a line as typed at the prompt of cmd.exe. */
const typed = async (t, line, cwd) => {
  const args = ["/d", "/s", "/c", `"node "${bin}" call look --json ${patient.join(" ")} ${line}"`]
  return JSON.parse((await start(t, args, { command: "cmd.exe", windowsVerbatimArguments: true, cwd }).ended).stdout)
}

void test("the advice on --header works in cmd.exe", async (t) => {
  const url = `http://127.0.0.1:${await listen(t, mirror())}/mcp`
  const { error } = await typed(t, `--header 'Name: value' ${url}`)
  const { result } = await typed(t, `${/--header ['"].*['"]/.exec(error.message)[0]} ${url}`)
  assert.equal(result?.headers.name, "value")
})

const params = '{\r\n  "text": "é & \\"%PATH%\\"",\r\n  "id": 12345678901234567890\r\n}\r\n'
const sent = /"text": ?"é & \\"%PATH%\\"",\s*"id": ?12345678901234567890/
const server = `-- node "${program("server")}"`

void test("the advice on --params works in cmd.exe, and so does a redirect", async (t) => {
  const cwd = join(saved("params.json", `\ufeff${params}`), "..")
  const { error } = await typed(t, `--params '{"a":1}' ${server}`, cwd)
  const advice = /--params ['"][^ ]*['"]/.exec(error.message)[0]
  assert.match((await typed(t, `${advice} ${server}`, cwd)).result?.line ?? "", sent)
  assert.match((await typed(t, `--params - ${server} < params.json`, cwd)).result.line, sent)
})

void test("--params reads a pipe, and names the encoding of a file from Windows PowerShell", async (t) => {
  const call = (value, input) =>
    json(t, ["call", "look", "--params", value, ...patient, "--", node, program("server")], { input })
  assert.match((await call("-", params)).result?.line ?? "", sent)
  const { code, error } = await call(`@${saved("params.json", Buffer.from(`\ufeff${params}`, "utf16le"))}`)
  assert.equal(code, 2)
  assert.match(error.message, /UTF-16/)
})
