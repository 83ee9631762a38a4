import assert from "node:assert/strict"
import { once } from "node:events"
import { test } from "node:test"
import { Mcp } from "mcp-negotiate"
import { ChildProcessTransport } from "mcp-negotiate/node"
import { batch, bin, json, node, patient, program, saved, start, witness } from "./Scene.mjs"

const server = program("server")

const connect = async (t, ...words) => {
  const client = await Mcp.connect(ChildProcessTransport.make(...words), { mode: "modern" })
  t.after(() => client.close())
  return client
}

void test("a batch file gets its arguments and its environment untouched", async (t) => {
  const args = ["two words", "a&b", "", "é", "C:\\folder\\"]
  const client = await connect(t, batch(server), args, { env: { NODE_OPTIONS: "--no-warnings" } })
  const result = await client.request("look")
  assert.deepEqual([result.args, result.env.NODE_OPTIONS], [args, "--no-warnings"])
})

void test("a batch file's exit code and stderr explain its end", async (t) => {
  await assert.rejects(connect(t, saved("fails.cmd", "@echo the cause 1>&2\r\n@exit 7\r\n")), /code 7.*the cause/s)
})

void test("a line break in a batch file's argument is named, and the argument is not", async (t) => {
  const { error } = await json(t, ["probe", "--", batch(server), "hunter2\nmore"])
  assert.match(error.message, /line break/)
  assert.doesNotMatch(error.message, /hunter2|undefined/)
})

void test("an executable takes a line break", async (t) => {
  const client = await connect(t, node, [server, "a\nb"])
  assert.deepEqual((await client.request("look")).args, ["a\nb"])
})

void test("closing ends a server that ignores its stdin, behind a batch file", async (t) => {
  const { port, arrived, gone } = await witness(t)
  const client = await connect(t, batch(server), [], { env: { WITNESS: port } })
  await arrived
  await client.close()
  await gone()
})

for (const [name, command] of Object.entries({
  "an executable": () => [node, server],
  "behind a batch file": () => [batch(server)],
  "behind cmd /c": () => ["cmd", "/c", "node", server]
})) {
  void test(`a killed bridge takes with it a server that ignores its stdin and is ${name}`, async (t) => {
    const { port, arrived, gone } = await witness(t)
    const { child, says } = start(t, [bin, "bridge", ...patient, "--", ...command()], { env: { WITNESS: port } })
    const params = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "host", version: "1" } }
    child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id: 1, method: "initialize", params })}\n`)
    await Promise.all([arrived, says("stdout", /"result"/)])
    child.kill("SIGKILL")
    await gone()
  })
}

const parent = (port, options) => {
  const child = `require("net").connect(${port}, "127.0.0.1").on("error", () => {}).pipe(process.stdout).on("error", () => {})`
  const spawn = `spawn(process.execPath, ["-e", ${JSON.stringify(child)}], ${JSON.stringify(options)}).unref()`
  const url = JSON.stringify(new URL("programs/server.mjs", import.meta.url))
  return saved("parent.mjs", `import { spawn } from "node:child_process"\n${spawn}\nawait import(${url})`)
}

void test("a Node server that exits cleanly takes its children with it", async (t) => {
  const { port, arrived, gone } = await witness(t)
  const client = await connect(t, node, [parent(port, { stdio: "ignore" })], { grace: 60_000 })
  await arrived
  await client.close()
  await gone()
})

void test("a child that outlives its server is out of reach, and does not hold up the close", async (t) => {
  const { port, arrived } = await witness(t)
  const stderr = Promise.withResolvers()
  const file = parent(port, { stdio: ["ignore", 2, "ignore"], detached: true })
  const client = await connect(t, node, [file], { grace: 5000, stderr: stderr.resolve })
  const socket = await arrived
  socket.write("holding the pipe")
  assert.equal(await stderr.promise, "holding the pipe")
  await client.close()
  assert.equal(socket.closed, false)
  await once(socket.end(), "close")
})

void test("a headers helper that is given up on takes its children with it", async (t) => {
  const { port, gone } = await witness(t)
  const helper = saved("helper.cjs", `require("net").connect(${port}, "127.0.0.1").on("error", () => {})`)
  const a = { url: `http://127.0.0.1:${port}/mcp`, headersHelper: `node "${helper}"` }
  const { says } = start(t, [bin, "probe", "--config", saved("mcp.json", { servers: { a } }), "--server", "a"])
  await says("stderr", /did not end within 10 s/)
  await gone()
})
