// What a user sees of a failure in the installed package, with --enable-source-maps.
import assert from "node:assert/strict"
import { spawnSync } from "node:child_process"
import { cpSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { manifest } from "./Scratch.mjs"

/** Asserts that a frame names the file, and that the first one to do so points at a line with this code. */
const names = (stack, file, code) => {
  const frames = [...stack.matchAll(/^ +at (?:.*\(|async )?(.+):(\d+):\d+\)?$/gm)]
  const [, place, line] = frames.find(([, path]) => file.test(path)) ?? assert.fail(`No frame is in ${file}:\n${stack}`)
  const source = readFileSync(place.startsWith("file:") ? fileURLToPath(place) : place, "utf8").split("\n")[line - 1]
  assert.ok(source.includes(code), `${place}:${line} lacks ${code}:\n${stack}`)
}

const ours = /mcp-negotiate\/packages\/\w+\/src\/.*\.ts$/
const theirs = /failing\.mjs$/

export const check = (cwd) => {
  const node = (...args) => spawnSync(process.execPath, ["--enable-source-maps", ...args], { cwd, encoding: "utf8" })

  cpSync(new URL("failing.mjs", import.meta.url), join(cwd, "failing.mjs"))
  const { status, stdout, stderr: log } = node("failing.mjs")
  assert.equal(status, 0, log)
  const stacks = JSON.parse(stdout)
  assert.deepEqual(Object.keys(stacks), ["ConnectionFailed", "VersionMismatch", "RpcError", "TimedOut"])
  for (const [name, stack] of Object.entries(stacks)) {
    names(stack, ours, `${name}(`)
    names(stack, theirs, "await call()")
  }
  names(log, theirs, "The handler is broken.")
  names(log, ours, "handler(")

  const bug = `data:text/javascript,process.stdout.write = () => undefined.planted`
  const bin = join("node_modules", ".bin", manifest.name)
  // The bin needs no flag for it.
  for (const flags of [["--enable-source-maps"], []]) {
    const args = [...flags, "--import", bug, bin, "demo"]
    const defect = spawnSync(process.execPath, args, { cwd, encoding: "utf8" })
    assert.equal(defect.status, 1)
    names(defect.stderr, ours, "stream.write(")
  }

  // A server writes from a tick of its own, where nothing catches the error.
  const input = `${JSON.stringify({ jsonrpc: "2.0", id: 1, method: "ping" })}\n`
  const uncaught = spawnSync(process.execPath, ["--import", bug, bin, "demo-server"], { cwd, input, encoding: "utf8" })
  assert.equal(uncaught.status, 1)
  names(uncaught.stderr, ours, "sink.write(")
}
