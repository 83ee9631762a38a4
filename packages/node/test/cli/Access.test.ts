/** Logging in and other credentials, from the command line. */
import { once } from "node:events"
import { readdirSync, readFileSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { afterEach, describe, expect, test, vi } from "vitest"
import { scene } from "../oauth/Scene.ts"
import { json, run, scratchFile, start } from "./Bin.ts"
import { saved } from "./Saved.ts"

afterEach(() => vi.unstubAllEnvs())

/** A scene, for a user with an empty state folder and a browser that talks on stdout. */
const user = async () => {
  const browser = `${scratchFile()} with a space.mjs`
  writeFileSync(browser, `#!${process.execPath}\nconsole.log("A window opens.")\nawait fetch(process.argv[2])`, {
    mode: 0o755
  })
  vi.stubEnv("BROWSER", browser)
  vi.stubEnv("XDG_STATE_HOME", dirname(browser))
  return { ...(await scene()), state: join(dirname(browser), "mcp-negotiate") }
}

const script = (source: string) => {
  const file = scratchFile()
  writeFileSync(file, source)
  return `"${process.execPath}" "${file}"`
}

test("the advised login commands work, for a first token and for a wider scope, until logout", async () => {
  const { auth, server, url, state } = await user()
  server.needs = (method) => (method === "tools/call" ? "write" : "read")
  const advice = async () => /`(.*)`/.exec((await json("call", "tools/call", url)).error.message)?.[1]
  expect(await advice()).toBe(`mcp-negotiate login ${url}`)
  const { code, stdout, stderr } = await run("login", url)
  expect([code, stdout]).toEqual([0, `✓ Logged in to ${url} through ${auth.issuer}, with the scopes read\n`])
  expect(stderr).toContain(`${auth.issuer}/authorize?`)
  expect(await advice()).toBe(`mcp-negotiate login --scope 'read write' ${url}`)
  expect(await json("login", "--scope", "read, write", url)).toEqual({
    code: 0,
    url,
    issuer: auth.issuer,
    scopes: ["read", "write"]
  })
  expect((await json("call", "tools/call", url)).code).toBe(0)
  expect([await json("logout", url), readdirSync(state)]).toEqual([{ code: 0, url, removed: true }, []])
})

test.for([["probe"], ["call", "tools/list"], ["check"]])("%s --login logs in when challenged", async (command) => {
  const { auth, url } = await user()
  expect((await json(...command, "--login", url)).error).toBeUndefined()
  expect(auth.asked).toHaveLength(1)
})

test("--login logs in to an entry of a host's file", async () => {
  const { auth, url } = await user()
  const file = saved({ mcpServers: { a: { url } } })
  expect(await json("probe", "--login", "--config", file, "--server", "a")).toMatchObject({ code: 0 })
  expect(auth.asked).toHaveLength(1)
})

test("a login option implies --login, and the secret reaches no header command", async () => {
  const { auth, server, url } = await user()
  vi.stubEnv("MCP_NEGOTIATE_CLIENT_SECRET", "sesame\n")
  const command = script(`console.log(JSON.stringify({ "x-secret": String(process.env.MCP_NEGOTIATE_CLIENT_SECRET) }))`)
  expect(
    (await json("probe", "--client-credentials", "--client-id", "robot", "--header-command", command, url)).code
  ).toBe(0)
  expect([auth.forms[0].authorization, server.seen.at(-1).headers["x-secret"]]).toEqual([
    `Basic ${btoa("robot:sesame")}`,
    "undefined"
  ])
})

test("a client whose secret has stopped working is advised to log in as itself", async () => {
  const { auth, url } = await user()
  vi.stubEnv("MCP_NEGOTIATE_CLIENT_SECRET", "sesame")
  await run("login", "--client-credentials", "--client-id", "robot", url)
  auth.access.clear()
  auth.bend["/token"] = () => [401, { error: "invalid_client" }]
  expect((await json("probe", url)).error.message).toContain(`login --client-credentials --client-id robot ${url}`)
})

test("a bridge whose host leaves during a login ends, and gives up its lock", async () => {
  const { url, state } = await user()
  vi.stubEnv("BROWSER", join(state, "no-such-browser"))
  const { child, ended, says } = start("bridge", "--login", url)
  const params = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "host", version: "1" } }
  child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id: 1, method: "initialize", params })}\n`)
  await says(/open the URL yourself/)
  await once(child.stdin.end(), "finish")
  expect([(await ended).code, readdirSync(state)]).toEqual([0, []])
})

test("a variable in a header is read from the environment, once", async () => {
  const { server, url } = await user()
  vi.stubEnv("SOME_KEY", "a${OTHER}$&\n")
  await json("probe", "-H", "X-Key: ${SOME_KEY} ${env:SOME_KEY} ${NOT_SET:-else} $SOME_KEY ${1.5}", url)
  expect(server.seen[0].headers["x-key"]).toBe("a${OTHER}$& a${OTHER}$& else $SOME_KEY ${1.5}")
})

describe("--header-command", () => {
  test("runs again after a 401", async () => {
    const { auth, url } = await user()
    auth.access.set("key-2", { scope: "read" })
    const runs = scratchFile()
    const command = script(`const fs = require("node:fs"), file = ${JSON.stringify(runs)}
      fs.appendFileSync(file, ".")
      console.log(JSON.stringify({ Authorization: "Bearer key-" + fs.readFileSync(file).length }))`)
    expect([
      (await json("call", "tools/list", "--header-command", command, url)).code,
      readFileSync(runs, "utf8")
    ]).toEqual([0, ".."])
  })

  test.for([
    ['console.log("hush"); console.error("hush"); process.exit(3)', "exited with code 3"],
    ['console.log("hush".repeat(1e6))', "more than 1 MiB"],
    ['console.log("Bearer hush")', "one JSON object"],
    ['console.log(`["hush"]`)', "one JSON object"],
    ['console.log(`{"a":{"b":"hush"}}`)', "one JSON object"],
    ['console.log(`{"Authorization: hush":"b"}`)', "HTTP does not allow"]
  ])("fails the run, a bridge's too, without its output: %s", async ([source, cause]) => {
    const { server, url } = await user()
    const { code, stdout, stderr } = await run("bridge", "--header-command", script(source), url)
    expect([code, server.seen, stderr]).toEqual([1, [], expect.stringContaining(cause)])
    expect(stdout + stderr).not.toContain("hush")
  })
})

test.for([
  [["login"], "by its URL"],
  [["logout", "--", "node", "server.js"], "by its URL"],
  [["login", "--client-id", "a", "--client-metadata-url", "https://a.test/c", "localhost:1"], "not both"],
  [["login", "--client-metadata-url", "http://a.test/c", "localhost:1"], "https URL with a path"],
  [["login", "--client-credentials", "--client-id", "a", "localhost:1"], "MCP_NEGOTIATE_CLIENT_SECRET"],
  [["login", "--callback-port", "70000", "localhost:1"], "from 1 to 65535"],
  [["login", "--scope", "“read”", "localhost:1"], "--scope holds"],
  [["login", "--scope", "read", "write", "localhost:1"], "Quote several scopes"],
  [["probe", "--login", "--", "node", "server.js"], "--login needs a URL"],
  [["probe", "-H", "Authorization: Bearer ${NOT_SET}", "localhost:1"], "NOT_SET"],
  [["check", "--login", "--config", "servers.json"], "--login with it"]
] as const)("%j is a usage error", async ([args, cause]) => {
  expect(await json(...args)).toMatchObject({ code: 2, error: { message: expect.stringContaining(cause) } })
})
