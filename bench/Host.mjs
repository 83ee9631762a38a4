// What a host feels of a stdio server: its start, its memory, and one request at a time. Each figure is from a new process.
import assert from "node:assert/strict"
import { once } from "node:events"
import { readFileSync } from "node:fs"
import { createInterface } from "node:readline"
import { median, rounds, start } from "./Loads.mjs"

const megabyte = 'a "quoted" line of text\n'.repeat(40_000)

const connect = async (args) => {
  const { child, stop } = start(args, ["pipe", "pipe", "inherit"])
  const lines = createInterface({ input: child.stdout })
  const send = (message) => child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`)
  let id = 0
  const request = async (method, params) => {
    send({ id: ++id, method, params })
    const [line] = await once(lines, "line")
    return JSON.parse(line).result ?? assert.fail(`Wrong answer: ${line}`)
  }
  const clientInfo = { name: "bench", version: "1" }
  await request("initialize", { protocolVersion: "2025-11-25", capabilities: {}, clientInfo })
  send({ method: "notifications/initialized" })
  return { request, pid: child.pid, stop: () => (child.stdin.end(), stop()) }
}

const usualMs = async (count, work) => {
  const times = []
  while (times.length < count) {
    const began = performance.now()
    await work()
    times.push(performance.now() - began)
  }
  return median(times)
}

const residentMb = (pid) => Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]) / 1024

/** For a server with the tool echo({ text }). */
export const echoing = async (args) => {
  const began = performance.now()
  const { request, pid, stop } = await connect(args)
  const echo = (text) => async () => {
    const { content } = await request("tools/call", { name: "echo", arguments: { text } })
    assert.ok(content[0].text === text, "The text came back changed.")
  }
  await echo("marco")()
  const figures = {
    start: performance.now() - began,
    memory: residentMb(pid),
    small: await usualMs(3000, echo("marco")),
    large: await usualMs(15, echo(megabyte))
  }
  await stop()
  return figures
}

/** For a server with 200 tools. */
export const listing = async (args) => {
  const { request, stop } = await connect(args)
  const list = await usualMs(100, async () => assert.equal((await request("tools/list")).tools.length, 200))
  await stop()
  return { list }
}

/** Measures the programs in turn, round after round, and returns the medians by figure and then by program. */
export const compare = async (measure, programs) => {
  const runs = Object.keys(programs).map((name) => [name, []])
  // The first round only fills the system's caches.
  for (let round = 0; round <= rounds; round++) for (const [name, own] of runs) own.push(await measure(programs[name]))
  const byProgram = (figure) =>
    Object.fromEntries(runs.map(([name, [, ...own]]) => [name, median(own.map((run) => run[figure]))]))
  return Object.fromEntries(Object.keys(runs[0][1][0]).map((figure) => [figure, byProgram(figure)]))
}
