// Runs the official suite's command, and judges the checks that it reports.
import assert from "node:assert/strict"
import { execFile } from "node:child_process"
import { globSync, mkdtempSync, readFileSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { command } from "./suite.mjs"

/** Returns whether the command succeeded, what it printed, and a way to get the checks of a scenario that it ran. */
export const run = async (side, ...args) => {
  const results = mkdtempSync(join(tmpdir(), "conformance-"))
  try {
    const { ok, output } = await new Promise((resolve) =>
      execFile(
        process.execPath,
        [command, side, ...args, "--output-dir", results],
        { cwd: import.meta.dirname },
        (error, stdout, stderr) => resolve({ ok: error === null, output: (stdout + stderr).slice(-3000) })
      )
    )
    const reports = new Map(
      globSync("**/checks.json", { cwd: results }).map((file) => [
        file.replace(/-\d{4}-\d\d-\d\dT.*/, ""),
        JSON.parse(readFileSync(join(results, file), "utf8"))
      ])
    )
    const checks = (name) =>
      reports.get(side === "server" ? `server-${name}` : name) ?? assert.fail(`The scenario did not run.\n${output}`)
    return { ok, output, checks }
  } finally {
    rmSync(results, { recursive: true })
  }
}

const isFault = ({ status }) => status === "FAILURE" || status === "WARNING"
const describe = ({ id, errorMessage, description }) => `${id}: ${errorMessage ?? description}`

/** The ids of the checks that succeeded each time that they were made. */
const passed = (checks) => {
  const ids = (keep) => new Set(checks.filter(keep).map(({ id }) => id))
  return ids(({ status }) => status === "SUCCESS").difference(ids(isFault))
}

/** A scenario passes if it checked something, with no failure and no warning. */
export const assertPasses = (checks) => {
  assert.deepEqual(checks.filter(isFault).map(describe), [])
  assert.ok(passed(checks).size > 0, "The scenario checked nothing.")
}

/** For a scenario that is not counted because it has nothing to judge. */
export const assertChecksNothing = (checks) =>
  assert.deepEqual(checks.filter((check) => isFault(check) || check.status === "SUCCESS").map(describe), [])

/** Each check that passes directly passes bridged and none fails, except the excused ones, which must not pass. */
export const assertCarried = (direct, bridged, excused) => {
  const [before, after] = [passed(direct), passed(bridged)]
  const faulty = new Set(bridged.filter(isFault).map(({ id }) => id))
  const lost = [...before.difference(after).difference(faulty)].filter((id) => !excused.includes(id))
  assert.deepEqual(
    [
      ...bridged.filter((check) => isFault(check) && !excused.includes(check.id)).map(describe),
      ...lost.map((id) => `${id}: It passes directly, but was skipped or not reached.`),
      ...excused.filter((id) => after.has(id)).map((id) => `${id}: It is excused, but passes.`),
      ...excused.filter((id) => !before.has(id) && !faulty.has(id)).map((id) => `${id}: It is excused, but unknown.`)
    ],
    []
  )
}
