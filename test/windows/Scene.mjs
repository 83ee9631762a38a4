// What the tests start and save. All of it ends with the test.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, writeFileSync } from "node:fs"
import { rm } from "node:fs/promises"
import { createServer } from "node:net"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { after } from "node:test"

export const node = process.execPath
export const bin = join(import.meta.dirname, "../../packages/node/dist/bin.js")
export const program = (name) => join(import.meta.dirname, "programs", `${name}.mjs`)

/** A server that starts slowly on a busy machine must not be taken for a silent one. */
export const patient = ["--probe-timeout", "100"]

const scratch = mkdtempSync(join(tmpdir(), "mcp negotiate é "))
// The stand-in for taskkill is found only from the drive that the temporary folder is on.
process.chdir(tmpdir())
after(() => rm(scratch, { recursive: true, maxRetries: 10 }))

export const folder = () => mkdtempSync(join(scratch, "t"))

export const saved = (name, content, within = folder()) => {
  const isJson = typeof content === "object" && !Buffer.isBuffer(content)
  writeFileSync(join(within, name), isJson ? JSON.stringify(content) : content)
  return join(within, name)
}

/** A batch file in front of a Node program, as npm installs one. */
export const batch = (...words) => saved("server.cmd", `@node ${words.map((word) => `"${word}"`).join(" ")} %*\r\n`)

export const start = (t, args, { command = node, env, ...options } = {}) => {
  // The limit only guards against a hang.
  const child = spawn(command, args, { ...options, timeout: 240_000, env: { ...process.env, ...env } })
  const output = { stdout: "", stderr: "" }
  for (const name of ["stdout", "stderr"]) child[name].setEncoding("utf8").on("data", (text) => (output[name] += text))
  const ended = once(child, "close").then(([code]) => ({ code, ...output }))
  t.after(() => child.kill())
  const says = async (name, pattern) => {
    const early = ended.then(({ stderr }) => Promise.reject(new Error(`It ended first: ${stderr}`)))
    early.catch(() => {})
    while (!pattern.test(output[name])) await Promise.race([once(child[name], "data"), early])
    return pattern.exec(output[name])[0]
  }
  return { child, ended, says }
}

/** Runs a command with `--json`, and gives its report and its exit code. */
export const json = async (t, [command, ...args], { input, ...options } = {}) => {
  const { child, ended } = start(t, [bin, command, "--json", ...args], options)
  child.stdin.end(input)
  const { code, stdout } = await ended
  return { code, ...JSON.parse(stdout) }
}

export const listen = async (t, server, ...address) => {
  await once(server.listen(...(address.length > 0 ? address : [0, "127.0.0.1"])), "listening")
  t.after(() => server.close().closeAllConnections?.())
  return server.address().port
}

/** Knows that a process lives by its connection, since a process id may be reused. */
export const witness = async (t) => {
  const server = createServer()
  const arrived = once(server, "connection").then(([socket]) => {
    t.after(() => socket.destroy())
    socket.on("error", () => {}).resume()
    return socket
  })
  const gone = async () => {
    const socket = await arrived
    await new Promise((resolve, reject) => {
      if (socket.closed) return resolve()
      socket.on("close", resolve).setTimeout(60_000, () => reject(new Error("The process is still running.")))
    })
  }
  return { port: String(await listen(t, server)), arrived, gone }
}
