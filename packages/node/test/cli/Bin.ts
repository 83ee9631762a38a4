/** Runs the built CLI as a user's shell would. Whatever a test starts ends with that test. */
import { spawn } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { onTestFinished } from "vitest"

export const bin = fileURLToPath(new URL("../../dist/bin.js", import.meta.url))

export const fixture = (name: string, ...args: Array<string>) => [
  "--",
  process.execPath,
  fileURLToPath(new URL(`../fixtures/${name}.mjs`, import.meta.url)),
  ...args
]

export const demoServer = (era = "dual") => ["--", process.execPath, bin, "demo-server", "--era", era]

/** For tests of an exact exchange, which a child that starts slowly on a busy machine would change. */
export const patient = ["--probe-timeout", "100"]

export const forecast = ["tools/call", "--params", `{"name":"get_forecast","arguments":{"city":"Oslo","days":2}}`]

export const scratchFile = () => {
  const folder = mkdtempSync(join(tmpdir(), "cli-"))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  return join(folder, "file")
}

export const start = (...args: Array<string>) => {
  const child = spawn(process.execPath, [bin, ...args])
  const output = { stdout: "", stderr: "" }
  child.stdout.setEncoding("utf8").on("data", (text) => (output.stdout += text))
  child.stderr.setEncoding("utf8").on("data", (text) => (output.stderr += text))
  const ended = once(child, "close").then(([code]) => ({ code, ...output }))
  onTestFinished(async () => {
    child.kill()
    await ended
  })
  const says = async (pattern: RegExp) => {
    const early = ended.then(({ stderr }) => Promise.reject(new Error(`It ended first: ${stderr}`)))
    early.catch(() => {})
    while (!pattern.test(output.stderr)) await Promise.race([once(child.stderr, "data"), early])
    return pattern.exec(output.stderr)![0]
  }
  return { child, ended, says }
}

export const run = (...args: Array<string>) => start(...args).ended

export const json = async (command: string, ...args: Array<string>) => {
  const { code, stdout } = await run(command, "--json", ...args)
  return { code, ...JSON.parse(stdout) }
}

export const listening = async (era = "dual") => {
  const server = start("demo-server", "--era", era, "--listen", "0")
  return { ...server, url: await server.says(/http:\S+\/mcp/) }
}
