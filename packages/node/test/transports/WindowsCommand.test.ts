import { spawn } from "node:child_process"
import { once } from "node:events"
import { chmodSync } from "node:fs"
import { createServer } from "node:net"
import { dirname, join } from "node:path"
import { text } from "node:stream/consumers"
import { afterEach, describe, expect, onTestFinished, test, vi } from "vitest"
import * as Keeper from "../../src/transports/Keeper.ts"
import * as ProcessTree from "../../src/transports/ProcessTree.ts"
import { saved } from "../cli/Saved.ts"
import { pretend } from "../Platform.ts"

afterEach(() => void vi.unstubAllEnvs())

test.each([
  [true, /is run by cmd\.exe, which cannot take the line break in one of its arguments$/],
  [false, /was not found$/]
])(
  "on Windows, a line break for a batch file (which exists: %s) is explained and not quoted",
  async (exists, cause) => {
    const file = saved("", "server.cmd")
    const [command, cwd] = [exists ? file : `${file}.cmd`, dirname(file)]
    pretend("win32")
    const error = await ProcessTree.start(command, ["hunter2\nmore"], { cwd, env: {}, graceMs: 0 }).catch((it) => it)
    expect(ProcessTree.whyNotStarted(command, cwd, error)).toMatch(cause)
    expect(ProcessTree.whyNotStarted(command, cwd, error)).not.toContain("hunter2")
  }
)

test("on Windows, a command is looked for on the entry's Path, in any case", async () => {
  const folder = dirname(saved("", "server.CMD"))
  pretend("win32")
  expect(await ProcessTree.whyMissing("server", { env: { pAtH: folder } })).toBeUndefined()
  expect(await ProcessTree.whyMissing("server", {})).toMatch(/was not found/)
})

test("an error with no code is given none", () => {
  expect(ProcessTree.whyNotStarted("a", ".", new Error("hunter2"))).toBe(`the command "a" could not be started`)
})

describe("the keeper", () => {
  const keep = (...args: Array<string>) => {
    const keeper = Keeper.start({ command: process.execPath, args, options: { env: { GIVEN: "given" } } })
    onTestFinished(() => void keeper.kill())
    return keeper
  }

  test("hands on the pipes, the environment and the exit code, and takes no NODE_OPTIONS", async () => {
    vi.stubEnv("NODE_OPTIONS", "--require no-such-module")
    const keeper = keep(
      "-e",
      "console.error(process.env.GIVEN); process.stdin.pipe(process.stdout); process.exitCode = 7"
    )
    keeper.stdin.end("echo")
    const ends = await Promise.all([text(keeper.stdout), text(keeper.stderr), once(keeper, "exit")])
    expect(ends).toEqual(["echo", "given\n", [7, null]])
  })

  test("quotes no argument of a command that cannot start", async () => {
    expect(await text(keep("hunter2\0").stderr)).toBe("cmd.exe could not be started (ERR_INVALID_ARG_VALUE)")
  })

  test.skipIf(process.platform === "win32")("runs taskkill on its child when its parent is killed", async () => {
    // Off Windows the path has no slash, so it is looked for on the PATH.
    const taskkill = saved('#!/bin/sh\n[ "$1 $3 $4" = "/pid /T /F" ] && kill "$2"', "root\\System32\\taskkill.exe")
    chmodSync(taskkill, 0o700)
    const source = `
      import { start } from ${JSON.stringify(new URL("../../dist/transports/Keeper.js", import.meta.url))}
      const script = "require('net').connect(process.argv[1])"
      start({ command: process.execPath, args: ["-e", script, process.argv[1]], options: {} })`
    const server = createServer().listen(join(dirname(taskkill), "socket"))
    onTestFinished(() => void server.close())
    const env = { SystemRoot: "root", PATH: dirname(taskkill) }
    const parent = spawn(process.execPath, ["--input-type=module", "-e", source, server.address()], { env })
    const [socket] = await once(server, "connection")
    onTestFinished(() => void socket.destroy())
    parent.kill("SIGKILL")
    expect(await text(socket)).toBe("")
  })
})
