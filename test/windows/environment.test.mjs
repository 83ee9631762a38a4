import assert from "node:assert/strict"
import { mkdirSync } from "node:fs"
import { join } from "node:path"
import { test } from "node:test"
import { Mcp } from "mcp-negotiate"
import { ChildProcessTransport } from "mcp-negotiate/node"
import { folder, json, node, patient, program, saved } from "./Scene.mjs"

const server = program("server")

const look = (t, file, env) =>
  json(t, ["call", "look", ...patient, "--config", file, "--server", "a"], { env: { My_Name: "mine", ...env } })

const valuesOf = (env, name) => Object.keys(env).flatMap((key) => (key.toUpperCase() === name ? [env[key]] : []))

void test("a placeholder between braces names a variable in any case", async (t) => {
  const args = [server, "${env:MY_NAME}", "${my_name}", "${MY_NAME:-none}", "${OWN}", "${CLAUDE_PROJECT_DIR}"]
  const file = saved(".mcp.json", { mcpServers: { a: { command: node, args, env: { Own: "${MY_NAME}!" } } } })
  const { result, error } = await look(t, file, { claude_project_dir: "set" })
  assert.deepEqual(result?.args, ["mine", "mine", "mine", "mine!", "set"], error?.message)
})

void test("so do Gemini CLI's and opencode's", async (t) => {
  const gemini = join(folder(), ".gemini")
  mkdirSync(gemini)
  const files = [
    saved("settings.json", { mcpServers: { a: { command: node, args: [server, "is-$MY_NAME"] } } }, gemini),
    saved("opencode.json", { mcp: { a: { type: "local", command: [node, server, "is-{env:MY_NAME}"] } } })
  ]
  for (const file of files) assert.deepEqual((await look(t, file)).result?.args, ["is-mine"])
})

void test("env overrides envFile, which overrides what is inherited, in any case", async (t) => {
  const envFile = saved(".env", "first=file\r\nSECOND=file\r\n")
  const a = { command: node, args: [server, "${FIRST}", "${SECOND}"], envFile, env: { second: "entry" } }
  const { result } = await look(t, saved("mcp.json", { servers: { a } }), { FIRST: "inherited", SECOND: "inherited" })
  assert.deepEqual([valuesOf(result.env, "FIRST"), valuesOf(result.env, "SECOND")], [["file"], ["entry"]])
  assert.deepEqual(result.args, ["file", "entry"])
})

void test("the transport's env replaces and removes a variable in any case", async (t) => {
  Object.assign(process.env, { REPLACED: "inherited", REMOVED: "inherited" })
  const transport = ChildProcessTransport.make(node, [server], { env: { replaced: "given", removed: undefined } })
  const client = await Mcp.connect(transport, { mode: "modern" })
  t.after(() => client.close())
  const { env } = await client.request("look")
  assert.deepEqual([valuesOf(env, "REPLACED"), valuesOf(env, "REMOVED")], [["given"], []])
})

void test("a credential that overrides one in another case is struck from a report", async (t) => {
  const a = { command: node, args: [server], env: { api_key: "from-the-entry", LEAK: "API_KEY" } }
  const check = ["check", ...patient, "--config", saved("mcp.json", { servers: { a } })]
  const report = JSON.stringify(await json(t, check, { env: { API_KEY: "from-the-shell" } }))
  assert.match(report, /The key \S+ is no good/)
  assert.doesNotMatch(report, /from-the-/)
})
