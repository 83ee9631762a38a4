// One bridge before released servers, as docs/fleet.md runs it, with that page's own commands and a real Prometheus.
import assert from "node:assert/strict"
import { execFile, spawn } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { test } from "node:test"
import { setTimeout as sleep } from "node:timers/promises"
import { promisify } from "node:util"
import { freePort } from "../FreePort.mjs"
import { bin } from "./Cli.mjs"
import { clients } from "./Clients.mjs"
import { listening, servers, start } from "./Servers.mjs"

const page = readFileSync(join(import.meta.dirname, "../../docs/fleet.md"), "utf8")
const sample = (opening) => [...page.matchAll(/^```\w+\n([^]*?)^```/gm)].find(([, code]) => code.startsWith(opening))[1]

const named = (peers, name) => peers.find((peer) => peer.name === name)
const [old, pinned] = ["TypeScript SDK 1.32", "TypeScript SDK 2.6, pinned"].map((name) => named(clients, name))
const released = [
  ["TypeScript SDK 1.0", "stdio"],
  ["TypeScript SDK 1.13", "sse"],
  ["TypeScript SDK 2.6, modern-only", "http"],
  ["server-everything 2026.8.31", "stdio"],
  ["Python SDK 1.9.4", "http"],
  ["Python SDK 1.28.1", "stdio"]
].map(([name, transport]) => ({ ...named(servers, name), transport }))

/** A folder in which the page's commands run, with `mcp-negotiate` on the path. */
const deskOf = (t, mcpServers, token = "") => {
  const cwd = mkdtempSync(join(tmpdir(), "fleet-"))
  const env = { ...process.env, PATH: `${cwd}:${process.env.PATH}`, MCP_NEGOTIATE_TOKEN: token }
  const write = (name, text) => writeFileSync(join(cwd, name), text, { mode: 0o700 })
  const read = (name) => readFileSync(join(cwd, name), "utf8")
  write("mcp-negotiate", `#!/bin/sh\nexec "${process.execPath}" "${bin}" "$@"\n`)
  write("mcp.json", JSON.stringify({ mcpServers }))
  const stops = []
  t.after(async () => {
    for (const stop of stops) await stop()
    rmSync(cwd, { recursive: true })
  })
  const sh = async (command) => (await promisify(execFile)("sh", ["-c", command], { cwd, env })).stdout
  const serve = async (command, port) => {
    const child = spawn("sh", ["-c", `exec ${command}`], { cwd, env, stdio: "ignore" })
    const exited = once(child, "exit")
    const stop = () => (child.kill(), exited)
    stops.push(stop)
    await listening(t, port, child, () => `It exited: ${command}`)
    return stop
  }
  const bridge = (port) => serve(sample("mcp-negotiate bridge").replace("8080", port), port)
  return { cwd, write, read, sh, serve, bridge }
}

const entryOf = ({ url, command: [command, ...args] = [] }) => (url ? { url } : { command, args })

const until = async (t, found) => {
  for (;;) {
    const value = await found()
    if (value) return value
    await sleep(100, undefined, { signal: t.signal })
  }
}

void test("one bridge serves seven released servers to both eras, while one is killed again and again", async (t) => {
  const entries = await Promise.all(
    released.map(async (one) => [one.name, entryOf(await start(t, one, one.transport))])
  )
  // The shell gives its process to the server, so each line of the file is a server that this test may kill.
  const victim = named(servers, "TypeScript SDK 1.32").command("stdio")
  const command = ["sh", "-c", 'echo $$ >> pids && exec "$@"', "sh", ...victim]
  const desk = deskOf(t, { ...Object.fromEntries(entries), victim: entryOf({ command }) })
  const port = await freePort()
  await desk.bridge(port)

  const connect = async (client, name) => {
    const url = `http://127.0.0.1:${port}/${encodeURIComponent(name)}/mcp`
    return client.connect({ transport: "http", url })
  }
  const echo = async (client, text, argument = "text") =>
    (await client.callTool({ name: "echo", arguments: { [argument]: text } })).content[0].text
  const pairs = released.flatMap((server) => [old, pinned].map((client) => ({ server, client, calls: 0 })))
  for (const pair of pairs) pair.connected = await connect(pair.client, pair.server.name)
  const wounded = [await connect(old, "victim"), await connect(pinned, "victim")]

  const kills = 5
  let isOver = false
  const killing = async () => {
    for (let round = 0; round <= kills; round++) {
      // The session and the client outlive their server, and are answered again when the pause is over.
      for (const client of wounded) {
        const answer = () => echo(client, "alive").catch(({ message }) => assert.match(message, /Behind the bridge/))
        assert.equal(await until(t, answer), "alive")
      }
      const pids = desk.read("pids").trim().split("\n")
      assert.equal(pids.length, wounded.length)
      desk.write("pids", "")
      if (round < kills) for (const pid of pids) process.kill(Number(pid), "SIGKILL")
    }
  }
  const calling = async (pair) => {
    for (; !isOver; pair.calls++) {
      const text = `${pair.client.name} to ${pair.server.name}, call ${pair.calls}.`
      assert.ok((await echo(pair.connected, text, pair.server.echoes)).endsWith(text))
      await sleep(50)
    }
  }
  try {
    await Promise.all([killing().finally(() => (isOver = true)), ...pairs.map(calling)])
  } finally {
    isOver = true
    await Promise.all([...pairs.map(({ connected }) => connected), ...wounded].map((client) => client.close()))
  }
  t.diagnostic(`${pairs.reduce((sum, { calls }) => sum + calls, 0)} calls to the other six, and none failed`)

  const metrics = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text()
  desk.write("metrics.txt", metrics)
  assert.equal(await desk.sh("promtool check metrics < metrics.txt 2>&1"), "")
  assert.deepEqual(metrics.match(/^mcp_bridge_restarts_total.* [1-9]\d*$/gm), [
    `mcp_bridge_restarts_total{server="victim"} ${kills * wounded.length}`
  ])
  const lines = desk
    .read("bridge.log")
    .match(/^\{.*\}$/gm)
    .map((line) => JSON.parse(line))
  for (const { server, client, calls } of pairs) {
    const own = lines.filter(
      (line) => line.server === server.name && line.version === client.version && line.method === "tools/call"
    )
    assert.ok(calls > 0)
    assert.deepEqual(
      own.map((line) => [line.client, line.serverVersion, line.outcome]),
      Array.from({ length: calls }, () => ["interop", server.version, "ok"])
    )
  }
})

void test("the manual's steps tell the server that a legacy client calls from the one that none does", async (t) => {
  const token = "a-long-enough-token"
  const entry = entryOf({ command: named(servers, "TypeScript SDK 1.32").command("stdio") })
  const desk = deskOf(t, { weather: entry, "team wiki": entry }, token)
  assert.match(await desk.sh(sample("mcp-negotiate check")), /weather[^]*team wiki/)

  const port = await freePort()
  const stop = await desk.bridge(port)
  const call = (mode, path) =>
    desk.sh(`mcp-negotiate call tools/list --mode ${mode} -H "Authorization: Bearer ${token}" 127.0.0.1:${port}${path}`)
  await call("2025-06-18", "/weather/mcp")
  await call("modern", "/team%20wiki/mcp")
  assert.ok(desk.read("bridge.log").startsWith(sample("Listening on").replace("8080", port)))
  assert.match(await desk.sh(sample("jq")), /^ *2 weather\tmcp-negotiate\t2025-06-18\n$/)

  const web = await freePort()
  desk.write("token.txt", token)
  desk.write("prometheus.yml", `global: { scrape_interval: 200ms }\n${sample("scrape_configs").replace("8080", port)}`)
  await desk.serve(
    `prometheus --config.file prometheus.yml --storage.tsdb.path data --web.listen-address 127.0.0.1:${web}`,
    web
  )
  const serversOf = async (query) => {
    const reply = await fetch(`http://127.0.0.1:${web}/api/v1/query?${new URLSearchParams({ query })}`)
    return reply.ok ? (await reply.json()).data.result.map(({ metric }) => metric.server) : []
  }
  const modernCalls = 'mcp_bridge_last_request_timestamp_seconds{server="team wiki",era="modern"}'
  await until(t, async () => (await serversOf(`${modernCalls} > 0`)).length > 0)
  assert.deepEqual(await serversOf(sample("time()")), ["team wiki"])

  await stop()
  await desk.bridge(port)
  await until(t, async () => (await serversOf(`${modernCalls} == 0`)).length > 0)
  assert.deepEqual(await serversOf(sample("time()")), ["team wiki"])
})
