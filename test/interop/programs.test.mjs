// A typed client and a typed server, each written once on this library and once on SDK 2.6.
// laws.test.mjs compiles all four, and test:package compiles ours against the installed tarball.
import assert from "node:assert/strict"
import { execFile, spawn } from "node:child_process"
import { once } from "node:events"
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { test } from "node:test"
import { promisify } from "node:util"
import { freePort } from "../FreePort.mjs"

const folders = { ours: "../programs", "SDK 2.6": "sdk-programs" }
const path = (library, role) => join(import.meta.dirname, folders[library], `${role}.ts`)

for (const role of ["client", "server"]) {
  void test(`our ${role} has no cast, and is no longer than the SDK's`, (t) => {
    const [ours, theirs] = Object.keys(folders).map((library) => readFileSync(path(library, role), "utf8").trim())
    const [ourLines, theirLines] = [ours, theirs].map((text) => text.split("\n").length)
    t.diagnostic(`${ourLines} lines against ${theirLines}`)
    assert.doesNotMatch(ours, /\bas\b|\bany\b|@ts-|[\w)\]]!/)
    assert.ok(ourLines <= theirLines && ours.length <= theirs.length)
  })
}

for (const serving of Object.keys(folders)) {
  void test(`the server on ${serving} greets either client, and turns a wrong token away`, async (t) => {
    const port = await freePort()
    const server = spawn(process.execPath, [path(serving, "server"), port], { stdio: ["ignore", "pipe", "inherit"] })
    t.after(() => server.kill())
    await once(server.stdout, "data")
    for (const calling of Object.keys(folders)) {
      const call = (token) =>
        promisify(execFile)(process.execPath, [path(calling, "client"), `http://127.0.0.1:${port}/mcp`, token])
      assert.equal((await call("secret")).stdout, "Greets the caller: Hello, Ada\n")
      await assert.rejects(call("wrong"), { stdout: "", stderr: /Unauthorized/ })
    }
  })
}
