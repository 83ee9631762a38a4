import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { once } from "node:events"
import { describe, expect, onTestFinished, test } from "vitest"
import { Revision } from "mcp-negotiate"
import { demoServer, json, listening, patient, run, scratchFile } from "./Bin.ts"
import { saved } from "./Saved.ts"

describe.each(["dual", "modern", "legacy"] as const)("demo-server --era %s", (era) => {
  const clean = {
    code: 0,
    revisions: Revision.versions(Revision.known, era === "dual" ? undefined : era),
    findings: [],
    untested: []
  }

  test("has no finding over stdio", async () => {
    expect(await json("check", ...patient, ...demoServer(era))).toMatchObject({ ...clean, transport: "stdio" })
  })

  test("has no finding over HTTP", async () => {
    expect(await json("check", ...patient, (await listening(era)).url)).toMatchObject({ ...clean, transport: "http" })
  })
})

/** A legacy server that starts at once, serves anything, and takes its name and its banner from its environment. */
const small = `
if (process.env.BANNER) console.log(process.env.BANNER)
const serverInfo = { name: process.env.SERVER_NAME ?? "small", version: require("path").basename(process.cwd()) }
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method } = JSON.parse(line)
  const result = method === "initialize" ? { protocolVersion: "2025-06-18", capabilities: {}, serverInfo } : {}
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result }))
})`

const refusing = async (status: number) => {
  const server = createServer(({ headers }, response) => {
    const error = { code: -32000, message: `Bad key ${String(headers["x-key"])}` }
    response.writeHead(status).end(JSON.stringify({ jsonrpc: "2.0", id: null, error }))
  }).listen(0, "127.0.0.1")
  await once(server, "listening")
  onTestFinished(() => void server.close())
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}/mcp`
}

describe("the command", () => {
  test("prints the verdict first, and exits 0 when only a SHOULD is broken", async () => {
    const { code, stdout } = await run("check", ...patient, "--", process.execPath, "-e", small)
    expect(code).toBe(0)
    expect(stdout).toMatch(/^! small \S+ over stdio: breaks 1 SHOULD\n\n {2}Speaks 2025-06-18\n/)
    expect(stdout).toMatch(
      /SHOULD initialize.not-required\n[^]*Seen .*\n.*Fix .*\n.*Spec .*2025-06-18\/basic\/lifecycle#/
    )
  })

  test("exits 1 on a broken MUST", async () => {
    const report = await json("check", ...patient, "--", process.execPath, "-e", `console.log("Ready");${small}`)
    expect(report).toMatchObject({ code: 1, findings: [{ rule: "stdout.noise", severity: "MUST" }, {}] })
  })

  test("fails without repeating a credential that the server repeats", async () => {
    const { code, stdout } = await run("check", "--json", "-H", "X-Key: s3cret-value", await refusing(400))
    expect(code).toBe(1)
    expect(JSON.parse(stdout)).toMatchObject({ error: { message: expect.stringContaining("Bad key [hidden]") } })
    expect(stdout).not.toContain("s3cret")
  })

  test("gives up at --timeout", async () => {
    const report = await json("check", "--timeout", "0.2", "--", process.execPath, "-e", "process.stdin.resume()")
    expect(report).toMatchObject({ code: 1, error: { tag: "TimedOut" } })
  })

  test("fails without repeating a credential among the arguments that the server repeats", async () => {
    const args = ["--api-key=s3cret-one", "--token", "s3cret-two", "DB_PASSWORD=s3cret-three", "db://me:s3cret-four@h"]
    const usage = ["-e", "console.error(process.argv.join(' '))", "--", "visible.txt"]
    const { error } = await json("check", ...patient, "--", process.execPath, ...usage, ...args)
    expect(error.message).toContain("visible.txt --api-key=[hidden]")
    expect(error.message).not.toContain("s3cret")
  })

  test("hides a value whole, though it is JSON whose parts are short", async () => {
    const args = ["-e", "console.error(process.env.LOGIN, process.argv[2])", "--", "--headers", '{"pin":"x9y8"}']
    const file = saved({ servers: { a: { command: process.execPath, args, env: { LOGIN: '{"pin":"z7w6"}' } } } })
    const { error } = await json("check", ...patient, "--config", file, "--server", "a")
    expect(error.message).toContain("[hidden] [hidden]")
  })

  test("goes on to the next entry after one that hangs", async () => {
    const file = saved({
      servers: { hangs: { command: process.execPath, args: ["-e", "process.stdin.resume()"] }, next: {} }
    })
    const { servers } = await json("check", "--timeout", "0.2", "--config", file)
    expect(servers).toMatchObject([{ error: { tag: "TimedOut" } }, { name: "next" }])
  })

  test("checks every entry of a file, whatever is wrong with the others", async () => {
    const file = saved({
      mcpServers: {
        empty: {},
        missing: { command: "no-such-command-here" },
        denied: { url: await refusing(401) },
        crashes: { command: process.execPath, args: ["-e", "throw process.env.KEY"], env: { KEY: "s3cret-value" } },
        off: { command: "no-such-command-here", disabled: true },
        "good\u001b[2J": {
          command: process.execPath,
          args: ["-e", small],
          env: { SERVER_NAME: "named" },
          cwd: "packages"
        }
      }
    })
    const { code, servers } = await json("check", ...patient, "--config", file)
    expect(code).toBe(1)
    expect(servers).toMatchObject([
      { name: "empty", error: { tag: "InvalidEntry" } },
      { name: "missing", error: { message: expect.stringContaining("was not found") } },
      { name: "denied", error: { tag: "Unauthorized" } },
      { name: "crashes", error: { message: expect.stringContaining("[hidden]") } },
      { name: "off", disabled: true },
      { revisions: ["2025-06-18"], serverInfo: { name: "named", version: "packages" } }
    ])
    const { stdout } = await run("check", ...patient, "--config", file)
    expect(stdout).toMatch(/\n {2}good +stdio +2025-06-18 +legacy, dual-era +! breaks 1 SHOULD\n/)
    expect(stdout).not.toContain("s3cret")
  })

  test("refuses a file beside a target, and a file that is not there", async () => {
    expect(await run("check", "--config", saved({}), "--", "node")).toMatchObject({ code: 2, stdout: "" })
    expect(await json("check", "--config", scratchFile())).toMatchObject({ code: 2, error: { tag: "UsageError" } })
  })
})

describe("--require", () => {
  const legacy = ["--", process.execPath, "-e", small]

  test("exits 1 and says what the server lacks", async () => {
    const wanted = ["--require", " Modern", "--require", "legacy, 2025-11-25", "--require", "2099-01-01"]
    const report = await json("check", ...patient, ...wanted, ...legacy)
    expect(report).toMatchObject({ code: 1, missing: ["modern", "2025-11-25", "2099-01-01"] })
    const { stdout } = await run("check", ...patient, "--require", "modern", ...legacy)
    expect(stdout).toMatch(/^✗ small \S+ over stdio: lacks modern, breaks 1 SHOULD\n/)
  })

  test("exits 0 when every requirement is met", async () => {
    const report = await json("check", ...patient, "--require", "legacy", "--require", "2025-06-18", ...legacy)
    expect(report).toMatchObject({ code: 0, missing: [] })
  })

  test.each(["newest", "2025-6-18", "2025-06-19"])("refuses %s, and lists the revisions", async (word) => {
    const { code, stderr } = await run("check", "--require", word, ...legacy)
    expect([code, stderr]).toEqual([2, expect.stringContaining("2025-06-18")])
  })

  test("ends the text for a file in a table of servers against revisions", async () => {
    const old = { command: process.execPath, args: ["-e", small] }
    const servers = { "old\u001b[2J": old, recent: { url: (await listening("modern")).url }, off: { disabled: true } }
    const args = [...patient, "--require", "modern", "--config", saved({ servers })]
    const { code, stdout } = await run("check", ...args)
    const table = stdout.trim().split("\n\n").at(-1)!.split("\n")
    const versions = Revision.versions(Revision.known)
    const only = (spoken: string) => versions.map((version) => (version === spoken ? "yes" : "no"))
    expect(code).toBe(1)
    expect(table.map((line) => line.trim().split(/ +/))).toEqual([
      ["Server", ...versions, "Lacks"],
      ["old", ...only("2025-06-18"), "modern"],
      ["recent", ...only(Revision.newest.version)],
      ["off", ...versions.map(() => "disabled")]
    ])
    expect((await json("check", ...args)).servers).toMatchObject([{ missing: ["modern"] }, { missing: [] }, {}])
  })
})
