// Runs the official suite against the two fixtures. A scenario passes with no failure and no warning.
import assert from "node:assert/strict"
import { execFile, spawn } from "node:child_process"
import { once } from "node:events"
import { globSync, mkdtempSync, readFileSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { createInterface } from "node:readline"
import { after, test } from "node:test"
import { command, required } from "./suite.mjs"

const targets = [
  { version: "2025-11-25", server: 30, client: 4, further: ["server-session-lifecycle"] },
  {
    version: "2026-07-28",
    server: 37,
    client: 7,
    further: ["http-header-validation", "http-custom-header-server-validation"]
  }
]

const cwd = import.meta.dirname
const scratch = mkdtempSync(join(tmpdir(), "conformance-"))
const server = spawn(process.execPath, ["server.mjs"], { cwd, stdio: ["pipe", "pipe", "inherit"] })
after(() => {
  server.stdin.end()
  rmSync(scratch, { recursive: true })
})
const [url] = await once(createInterface(server.stdout), "line")

/** Runs the suite's command, and returns an assertion that a scenario of that run passed. */
const run = async (...args) => {
  const results = mkdtempSync(join(scratch, "run-"))
  const { error, output } = await new Promise((resolve) =>
    execFile(process.execPath, [command, ...args, "--output-dir", results], { cwd }, (error, stdout, stderr) =>
      resolve({ error, output: stdout + stderr })
    )
  )
  return (prefix) => {
    const [file] = globSync(`${prefix}-[0-9][0-9][0-9][0-9]-[0-9][0-9]-*/checks.json`, { cwd: results })
    assert.ok(file, `The scenario did not run.\n${output}`)
    const checks = JSON.parse(readFileSync(join(results, file), "utf8"))
    const faults = checks.filter(({ status }) => status === "FAILURE" || status === "WARNING")
    assert.deepEqual(
      faults.map(({ id, errorMessage, description }) => `${id}: ${errorMessage ?? description}`),
      []
    )
    assert.ok(
      checks.some(({ status }) => status === "SUCCESS"),
      "The scenario checked nothing."
    )
    assert.ok(error === null, `The suite's command failed.\n${output.slice(-3000)}`)
  }
}

for (const target of targets) {
  const { version, further } = target
  const scenarios = required(version)

  void test(`server, ${version}: ${target.server} required scenarios and ${further.length} more`, async (context) => {
    assert.equal(scenarios.server.length, target.server)
    const passed = await run("server", "--url", url, "--requirements", version)
    for (const name of [...scenarios.server, ...further]) await context.test(name, () => passed(`server-${name}`))
  })

  void test(`client, ${version}: ${target.client} required scenarios outside auth/`, async (context) => {
    const names = scenarios.client.filter((name) => !name.startsWith("auth/"))
    assert.equal(names.length, target.client)
    for (const name of names) {
      await context.test(name, async () => {
        const passed = await run(
          "client",
          "--command",
          "node client.mjs",
          "--scenario",
          name,
          "--spec-version",
          version
        )
        passed(name)
      })
    }
  })
}
