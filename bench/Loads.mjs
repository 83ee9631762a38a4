// Loads that call echo({ text }) with 32 requests in flight and check every answer. Each gives a racer:
// `measure()` returns calls a second, and `stop()` ends its server.
import { execFile, spawn } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { createServer } from "node:net"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { createInterface } from "node:readline"
import { setTimeout as sleep } from "node:timers/promises"
import { promisify } from "node:util"

export const inFlight = 32
export const rounds = Number(process.env.ROUNDS ?? 5)
export const seconds = Number(process.env.SECONDS_EACH ?? 2)

export const median = (figures) => figures.toSorted((a, b) => a - b)[figures.length >> 1]

const scripts = mkdtempSync(join(tmpdir(), "mcp-negotiate-bench-"))
const children = new Set()
process.on("exit", () => {
  for (const child of children) child.kill()
  rmSync(scripts, { recursive: true })
})

/** Starts a Node program, which does not outlive this one. */
export const start = (args, stdio) => {
  const child = spawn(process.execPath, args, { stdio })
  const exited = once(child, "exit")
  children.add(child)
  return { child, stop: () => (children.delete(child), child.kill(), exited) }
}

const _meta = {
  "io.modelcontextprotocol/protocolVersion": "2026-07-28",
  "io.modelcontextprotocol/clientCapabilities": {}
}
const call = (id, modern) =>
  JSON.stringify({
    jsonrpc: "2.0",
    id,
    method: "tools/call",
    params: { name: "echo", arguments: { text: "marco" }, ...(modern && { _meta }) }
  })

export const overStdio = (args) => {
  const { child, stop } = start(args, ["pipe", "pipe", "inherit"])
  const lines = createInterface({ input: child.stdout })
  let id = 0
  const send = () => child.stdin.write(`${call(++id, true)}\n`)
  const measure = () =>
    new Promise((resolve, reject) => {
      const began = performance.now()
      let [answered, open] = [0, inFlight]
      lines.removeAllListeners("line").on("line", (line) => {
        if (!line.includes("marco")) return reject(new Error(`Wrong answer: ${line}`))
        answered++
        const elapsed = (performance.now() - began) / 1000
        if (elapsed < seconds) send()
        else if (--open === 0) resolve(answered / elapsed)
      })
      for (let sent = 0; sent < inFlight; sent++) send()
    })
  return { measure, stop }
}

/** Starts an HTTP server whose arguments have `{port}` in them, and waits until it answers. */
export const listening = async (args, stdio = "ignore") => {
  const probe = createServer().listen(0, "127.0.0.1")
  await once(probe, "listening")
  const { port } = probe.address()
  await promisify(probe.close.bind(probe))()
  const server = start(
    args.map((arg) => arg.replace("{port}", port)),
    stdio
  )
  const url = `http://127.0.0.1:${port}/mcp`
  for (let tries = 0; !(await fetch(url).catch(() => false)); tries++) {
    if (tries === 300) throw new Error(`No answer from: node ${args.join(" ")}`)
    await sleep(100)
  }
  return { ...server, url }
}

const plain = { "content-type": "application/json", accept: "application/json, text/event-stream" }

/** Opens a legacy session, and returns the headers that name it. */
export const openSession = async (url) => {
  const post = async (message, extra) => {
    const response = await fetch(url, {
      method: "POST",
      headers: { ...plain, ...extra },
      body: JSON.stringify({ jsonrpc: "2.0", ...message })
    })
    const text = await response.text()
    if (!response.ok) throw new Error(`${message.method} got ${response.status}: ${text}`)
    return response.headers.get("mcp-session-id")
  }
  const params = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "bench", version: "1" } }
  const id = await post({ id: 0, method: "initialize", params })
  const session = { "mcp-protocol-version": "2025-11-25", ...(id && { "mcp-session-id": id }) }
  await post({ method: "notifications/initialized" }, session)
  return session
}

const repeat = async (count, work) => {
  const results = []
  let next = 0
  const worker = async () => {
    while (next < count) results.push(await work(next++))
  }
  await Promise.all(Array.from({ length: inFlight }, worker))
  return results
}

export const openSessions = (url, count) => repeat(count, () => openSession(url))

export const endSessions = (url, sessions) =>
  repeat(sessions.length, async (index) => {
    const response = await fetch(url, { method: "DELETE", headers: sessions[index] })
    if (!response.ok) throw new Error(`DELETE got ${response.status}: ${await response.text()}`)
  })

let lastRun = 0

/** Runs wrk once. Each run has ids of its own, since the last one may have left requests in flight. */
export const hammer = async (url, session) => {
  const headers = {
    ...plain,
    ...(session ?? { "mcp-protocol-version": "2026-07-28", "mcp-method": "tools/call", "mcp-name": "echo" })
  }
  const script = join(scripts, "post.lua")
  writeFileSync(
    script,
    `wrk.method = "POST"
    ${Object.entries(headers)
      .map(([name, value]) => `wrk.headers["${name}"] = "${value}"`)
      .join("\n")}
    local id = ${++lastRun * 1e7}
    request = function() id = id + 1; return wrk.format(nil, nil, nil, string.format('${call("ID", !session).replace('"ID"', "%d")}', id)) end
    response = function(status, _, body) if status ~= 200 or not body:find("marco") then print("WRONG " .. body); wrk.thread:stop() end end`
  )
  const { stdout } = await promisify(execFile)("wrk", ["-t1", `-c${inFlight}`, `-d${seconds}s`, "-s", script, url])
  if (stdout.includes("WRONG")) throw new Error(stdout)
  return {
    rate: Number(/Requests\/sec:\s+([\d.]+)/.exec(stdout)[1]),
    count: Number(/(\d+) requests in/.exec(stdout)[1])
  }
}

export const overHttp = async (args, era) => {
  const { url, stop } = await listening(args)
  const session = era === "legacy" ? await openSession(url) : undefined
  return { measure: async () => (await hammer(url, session)).rate, stop, url }
}

/** A program that is asked for each figure, and sends it back. */
export const asking = ({ child, stop }) => ({
  measure: async () => {
    child.send("measure")
    const [figure] = await Promise.race([
      once(child, "message"),
      once(child, "exit").then(() => Promise.reject(new Error("The program exited.")))
    ])
    return figure
  },
  stop
})

/** Measures the racers in turn, round after round, and returns each one's median. The first round only warms up. */
export const race = async (entries, count = rounds) => {
  const racers = []
  for (const [name, make] of Object.entries(entries)) racers.push({ name, figures: [], ...(await make()) })
  for (let round = 0; round <= count; round++) for (const racer of racers) racer.figures.push(await racer.measure())
  await Promise.all(racers.map(({ stop }) => stop?.()))
  return Object.fromEntries(racers.map(({ name, figures }) => [name, Math.round(median(figures.slice(1)))]))
}
