import { mkdirSync, writeFileSync } from "node:fs"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { once } from "node:events"
import { homedir } from "node:os"
import { dirname, join } from "node:path"
import { describe, expect, onTestFinished, test, vi } from "vitest"
import { Revision } from "mcp-negotiate"
import * as HostConfig from "../../src/cli/HostConfig.ts"
import { demoServer, json, listening, patient, run, scratchFile } from "./Bin.ts"

const saved = (content: unknown, name = "config.json") => {
  const file = join(dirname(scratchFile()), name)
  mkdirSync(dirname(file), { recursive: true })
  writeFileSync(file, typeof content === "string" || content instanceof Buffer ? content : JSON.stringify(content))
  return file
}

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

describe("a host's file", () => {
  const entry = (value: unknown, name?: string) => HostConfig.read(saved({ servers: { a: value } }, name))[0]
  const launch = { command: "node", args: ["a//b"], env: {}, cwd: process.cwd() }
  const a = `"a": { "command": "node", "args": ["a//b"] }`

  test.each([
    `{ "mcpServers": { ${a} } }`,
    `{ "servers": { ${a} }, "inputs": [] }`,
    `{ "editor.tabSize": 2, "mcp": { "servers": { ${a} } } }`,
    `{ "mcp.servers": { ${a} } }`,
    `\ufeff// mine\r\n{ "mcpServers": { /* "b": {}, */ ${a}, }, }\r\n`
  ])("%j names the one server", (text) => {
    expect(HostConfig.read(saved(text))).toEqual([{ _tag: "Server", name: "a", launch }])
  })

  test("gives each project's servers their project, and knows which are switched off there", () => {
    const [folder, server] = [dirname(scratchFile()), { command: "node" }]
    const file = saved({ projects: { [folder]: { mcpServers: { a: server, b: server }, disabledMcpServers: ["b"] } } })
    expect(HostConfig.read(file)).toMatchObject([
      { name: `a (${folder})`, launch: { cwd: folder } },
      { _tag: "Disabled" }
    ])
  })

  test.each([".vscode/mcp.json", ".cursor/mcp.json", ".mcp.json"])("%s belongs to its project", (name) => {
    const file = saved(
      { servers: { a: { command: "node", args: ["${workspaceFolder}/s.js"], envFile: ".env" } } },
      name
    )
    const project = file.slice(0, -name.length - 1)
    writeFileSync(join(project, ".env"), "\ufeffKEY='a b' # mine\r\n")
    expect(HostConfig.read(file)).toMatchObject([
      { launch: { args: [`${project}/s.js`], cwd: project, env: { KEY: "a b" } } }
    ])
  })

  test("has its placeholders filled in, and its numbers taken as text", () => {
    vi.stubEnv("CHECK_TOKEN", "t")
    onTestFinished(() => void vi.unstubAllEnvs())
    const args = ["${CHECK_TOKEN}", "${CHECK_UNSET:-d}", "Auth:${OWN}", "${userHome}", "$HOME", 80]
    expect(entry({ command: "~/s", args, env: { OWN: "${env:CHECK_TOKEN}!", PORT: 80, GONE: null } })).toMatchObject({
      launch: { command: `${homedir()}/s`, args: ["t", "d", "Auth:t!", homedir(), "$HOME", "80"], env: { PORT: "80" } }
    })
    expect(
      entry({ type: "streamableHttp", url: " http://localhost/${CHECK_TOKEN}", headers: { A: "${CHECK_TOKEN}" } })
    ).toMatchObject({
      launch: { url: new URL("http://localhost/t"), headers: { A: "t" } }
    })
  })

  test.each([{ disabled: true }, { disabled: "True" }, { enabled: false }])("switches an entry off with %j", (flag) => {
    expect(entry({ ...flag, command: "${input:x}" })).toEqual({ _tag: "Disabled", name: "a" })
  })

  test.each([
    ["npx server", /must be an object/],
    [{ url: "http://localhost", headers: { A: "Bearer\u00a0s3cret" } }, /outside ASCII/],
    [{ type: "http" }, /needs a "url"/],
    [{ type: "ws", url: "ws://localhost" }, /"type" must be/],
    [{ url: "localhost?key=s3cret" }, /"url" must be a URL/],
    [{ command: "node", url: "http://localhost" }, /"command" and a "url"/],
    [{ command: "node", args: "--key s3cret" }, /"args" must be a list/],
    [{ command: "node", args: [["s3cret"]] }, /"args\[0\]" must be a string/],
    [{ command: "node", env: ["KEY=s3cret"] }, /"env" must be an object/],
    [{ command: "node", envFile: "no-such.env" }, /no-such.env does not exist/],
    [{ command: "node", env: { KEY: "s3cret${input:api-key}" } }, /"env.KEY" uses \$\{input:api-key\}/],
    [{ url: "http://localhost", headers: { A: "s3cret ${CHECK_UNSET}" } }, /"headers.A" uses .* CHECK_UNSET/]
  ])("names what is wrong with the entry %j, and no value", (value, message) => {
    expect(entry(value)).toEqual({ _tag: "Invalid", name: "a", message: expect.stringMatching(message) })
    expect(JSON.stringify(entry(value))).not.toContain("s3cret")
  })

  test.each([
    [`{ "servers": {\n "a": { "env": "s3cret" "b" } } }`, /not valid JSON(?!.*s3cret).*line 2/],
    [`{ "mcpservers": { ${a} } }`, /no server under "mcpServers" or "servers"/],
    [" ", /is empty/],
    ["```json\n{}\n```", /Remove the ``` lines/],
    [`{ "servers": [] }`, /not a list/],
    [Buffer.from(`\ufeff{ "servers": { ${a} } }`, "utf16le"), /not UTF-8/]
  ])("is refused as a whole, with the cause, if it is %s", (content, message) => {
    expect(() => HostConfig.read(saved(content))).toThrow(message)
  })
})
