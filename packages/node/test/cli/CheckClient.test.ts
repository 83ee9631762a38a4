/** `check-client` with real processes. The testkit's tests have every rule, on virtual time. */
import { once } from "node:events"
import { mkdirSync, readdirSync, readFileSync } from "node:fs"
import { type AddressInfo, createServer, type Socket } from "node:net"
import { transformSync } from "oxc-transform"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { fixture, json, run, scratchFile, start } from "./Bin.ts"

const controls = /(?!\n)[\p{Cc}\p{Bidi_Control}]/u
const script = (code: string) => ["--", process.execPath, "-e", code]
const stdio = ["--transport", "stdio"]

/** Gives the CLI a temporary folder of its own, with a name that a shell would trip over. */
const temporaryFolder = () => {
  const folder = `${scratchFile()} it's $HOME`
  mkdirSync(folder)
  vi.stubEnv("TMPDIR", folder)
  onTestFinished(() => void vi.unstubAllEnvs())
  return folder
}

/** Each process that runs `hold` stays connected until it dies, so that a test can wait for either. */
const lifelines = async () => {
  const closed: Array<Promise<unknown>> = []
  const server = createServer((socket: Socket) => {
    closed.push(new Promise((done) => socket.on("error", () => {}).on("close", done)))
  }).listen(0, "127.0.0.1")
  await once(server, "listening")
  onTestFinished(() => void server.close())
  const { port } = server.address() as AddressInfo
  const hold = `process.on("SIGTERM", () => {}); require("net").connect(${port}, "127.0.0.1", () => console.log("held"))`
  return { server, closed, hold }
}

describe("findings", () => {
  it("the manual's client has none on HTTP", async () => {
    const page = readFileSync(new URL("../../../../docs/check-client.md", import.meta.url), "utf8")
    const { code } = transformSync("client.ts", /^```ts\n([^]*?)^```/m.exec(page)![1]!)
    // With -e there is no script's name among the arguments.
    const client = ["--", process.execPath, "--input-type=module", "-e", code, "client.js"]
    const report = await json("check-client", "--transport", "http", "--timeout", "60", ...client)
    expect(report).toEqual({
      code: 0,
      revisions: ["2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"],
      findings: [],
      untested: ["probe.repeated", "verdict.kept", "error.names-no-versions", "error.denies-run"].map((rule) => ({
        rule,
        evidence: expect.any(String)
      }))
    })
  })

  it("a faulty client exits 1, sees a server's exit code, and is checked on the one transport that it has", async () => {
    const folder = temporaryFolder()
    const { code, findings, untested } = await json("check-client", ...fixture("small-client", "one-code"))
    expect(code).toBe(1)
    expect(findings).toEqual([
      {
        rule: "fallback.one-code",
        severity: "MUST",
        message: expect.stringContaining("some error codes only"),
        evidence: expect.stringContaining("-32602"),
        spec: "2026-07-28/basic/transports/stdio#backward-compatibility",
        fix: expect.any(String)
      },
      expect.objectContaining({ rule: "fallback.no-restart", evidence: expect.stringContaining("code 41") })
    ])
    expect(untested[0]).toEqual({ rule: "transport.http", evidence: expect.stringContaining("sent no message") })
    expect(readdirSync(folder)).toEqual([])
  })

  it("text shows the exchange, in which a client's words stay text", async () => {
    const client = fixture("small-client", "legacy", "no-initialized", "shouts")
    const { code, stdout } = await run("check-client", ...stdio, ...client)
    expect(code).toBe(1)
    expect(stdout).toMatch(
      /MUST initialized\.missing[^]*client {2}initialize 2025-11-25\n.*server {2}result.*\n.*tools\/call/
    )
    expect(stdout).toMatch(/client .*MUST forged/)
    expect(stdout).not.toMatch(controls)
  })
})

describe("a client that cannot be checked", () => {
  it.for([
    [[], "Name a client"],
    [["python", "client.py"], "Put -- before"],
    [["http://localhost:3000/mcp"], "use check"],
    [["--", "python client.py"], "Remove the quotes"],
    [["--transport", "sse", "--", "client"], "stdio, http"],
    [["--timeout", "0", "--", "client"], "above zero"]
  ] as const)("%j is bad usage", async ([args, cause]) => {
    const error = { tag: "UsageError", message: expect.stringContaining(cause) }
    expect(await json("check-client", ...args)).toMatchObject({ code: 2, error })
  })

  it("a command that does not exist cannot start", async () => {
    const folder = temporaryFolder()
    const error = { tag: "CannotStart", message: expect.stringContaining('"no-such-client" was not found') }
    expect(await json("check-client", "--", "no-such-client")).toMatchObject({ code: 1, error })
    expect(readdirSync(folder)).toEqual([])
  })

  it("a temporary folder that does not exist is named, and the client is not blamed", async () => {
    vi.stubEnv("TMPDIR", `${temporaryFolder()}/missing`)
    const error = { tag: "CannotStart", message: expect.stringMatching(/missing.*ENOENT.*TMPDIR/) }
    expect(await json("check-client", ...stdio, ...script(""))).toMatchObject({ code: 1, error })
  })

  it("one that exits without connecting has its log quoted, as text", async () => {
    const { code, stderr } = await run("check-client", ...script('console.error("\\x1b[2Jno module"); process.exit(3)'))
    expect(code).toBe(1)
    expect(stderr).toMatch(/NeverConnected: On stdio.*code 3.*\n *no module\n *On http/)
    expect(stderr).not.toMatch(controls)
  })

  it("one that hangs is ended at the timeout", async () => {
    const error = { tag: "NeverConnected", message: expect.stringContaining("still running at the timeout") }
    const hangs = script("setInterval(() => {}, 1000)")
    expect(await json("check-client", "--timeout", "0.2", ...hangs)).toMatchObject({ code: 1, error })
  })
})

describe("nothing is left behind", () => {
  const startsChild = (hold: string) =>
    `const child = require("child_process").spawn(process.execPath, ["-e", ${JSON.stringify(hold)}])`

  it("by a client that exits before its own child", async () => {
    const { closed, hold } = await lifelines()
    const client = script(`${startsChild(hold)}; child.stdout.on("data", () => process.exit())`)
    expect(await json("check-client", ...client)).toMatchObject({ error: { tag: "NeverConnected" } })
    expect(await Promise.all(closed)).toHaveLength(2)
  })

  it("after Ctrl-C, though the client and its child ignore SIGTERM", async () => {
    const folder = temporaryFolder()
    const { server, closed, hold } = await lifelines()
    const { child, ended } = start(
      "check-client",
      ...stdio,
      "--timeout",
      "100",
      ...script(`${hold}; ${startsChild(hold)}`)
    )
    while (closed.length < 2) await once(server, "connection")
    expect(readdirSync(folder)).toHaveLength(1)
    child.kill("SIGINT")
    expect(await ended).toMatchObject({ code: 130, stdout: "" })
    await Promise.all(closed)
    expect(readdirSync(folder)).toEqual([])
  })
})
