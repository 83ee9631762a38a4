// Echo loads whose `round()` gives calls for each second of the clock (`wall`), and of the server's processor time (`cpu`).
import { execFileSync } from "node:child_process"
import { readdirSync, readFileSync } from "node:fs"
import { eachLine } from "../test/load/Lines.mjs"

// `Loads` reads this as it loads. wrk takes whole seconds.
process.env.SECONDS_EACH ??= "1"
const { hammer, inFlight, listening, start } = await import("./Loads.mjs")

const stdioRoundMs = 250
const params = JSON.stringify({
  name: "echo",
  arguments: { text: "marco" },
  _meta: { "io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {} }
})

/** Of all its threads, and finer than the ticks of `stat`. */
const cpuSeconds = (pid) =>
  readdirSync(`/proc/${pid}/task`)
    .map((thread) => parseInt(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, "utf8")) / 1e9)
    .reduce((sum, seconds) => sum + seconds)

const pin = (pid, core) => execFileSync("taskset", ["--all-tasks", "--pid", "--cpu-list", String(core), String(pid)])

/** Servers run on one core, and their load on another. */
const racer = ({ child, stop }, run) => {
  pin(child.pid, 0)
  pin(process.pid, 1)
  const round = async () => {
    const before = cpuSeconds(child.pid)
    const { rate, count } = await run()
    return { wall: rate, cpu: count / (cpuSeconds(child.pid) - before) }
  }
  return { stop, round }
}

export const overStdio = (args) => {
  const server = start(args, ["pipe", "pipe", "inherit"])
  const { stdin, stdout } = server.child
  let [id, onLine] = [0]
  const send = () => stdin.write(`{"jsonrpc":"2.0","id":${++id},"method":"tools/call","params":${params}}\n`)
  eachLine(stdout, (line) => onLine(line))
  const run = () =>
    new Promise((resolve, reject) => {
      const began = performance.now()
      let [count, open] = [0, inFlight]
      onLine = (line) => {
        if (!line.includes("marco")) return reject(new Error(`Wrong answer: ${line}`))
        count++
        const ms = performance.now() - began
        if (ms < stdioRoundMs) send()
        else if (--open === 0) resolve({ rate: (1000 * count) / ms, count })
      }
      for (let sent = 0; sent < inFlight; sent++) send()
    })
  return racer(server, run)
}

export const overHttp = async (args) => {
  const server = await listening(args)
  return racer(server, () => hammer(server.url))
}
