import { describe, expect, it } from "vitest"
import * as Arguments from "../../src/cli/Arguments.ts"
import * as Call from "../../src/cli/Call.ts"
import * as Connect from "../../src/cli/Connect.ts"
import * as DemoServer from "../../src/cli/DemoServer.ts"
import * as Listen from "../../src/cli/Listen.ts"
import * as Probe from "../../src/cli/Probe.ts"
import type { Command } from "../../src/cli/Program.ts"

const url = "http://localhost:3000/mcp"
const settings = (...argv: Array<string>) => Connect.parse(Arguments.parse(argv, Probe))

const refusal = (command: Command, argv: Array<string>) => {
  try {
    command.run(Arguments.parse(argv, command))
  } catch (error) {
    if (error instanceof Arguments.UsageError) return error.message
    throw error
  }
  throw new Error("It was accepted.")
}

describe("input as people type it", () => {
  it.each([
    ["localhost:3000/mcp", url],
    [` ${url}\r`, url],
    ["HTTP://LOCALHOST:3000/mcp", url],
    ["127.0.0.1:80/mcp", "http://127.0.0.1/mcp"],
    ["[::1]:3000/mcp", "http://[::1]:3000/mcp"],
    ["example.com/mcp?a=b", "https://example.com/mcp?a=b"],
    ["gateway:8443/mcp", "https://gateway:8443/mcp"]
  ])("the target %j is %s", (typed, meant) => {
    expect(settings(typed).target).toEqual({ url: new URL(meant), headers: {} })
  })

  it("a URL after -- is still a URL", () => expect(settings("--", url)).toEqual(settings(url)))

  it("options may follow the URL, and take = or a space", () => {
    const argv = [url, "--timeout=5s", "--probe-timeout", ".5", "--mode", "Legacy", "--opening", "lazy"]
    const options = { timeout: 5000, deadline: 5000, probeTimeout: 500, mode: "legacy", opening: "lazy" }
    expect(settings(...argv).options).toEqual(options)
  })

  it("headers need no space, may hold colons, and add up", () => {
    expect(settings("-H", "A:b:c", "--header", "X-Tag: 1 ", url, "--header=x-tag : 2").target).toMatchObject({
      headers: { a: "b:c", "x-tag": "1, 2" }
    })
  })

  it("all that follows -- is the command's", () => {
    const args = ["--json", "", "--", "-h"]
    expect(settings("--", "node", ...args).target).toEqual({ command: "node", args })
    expect(Arguments.mentions(["--", "node", ...args], "--json", "-h")).toBe(false)
  })

  it.each([
    ["8080", "127.0.0.1", 8080],
    [":8080", "127.0.0.1", 8080],
    ["localhost:0", "localhost", 0],
    ["[::1]:0", "::1", 0],
    ["http://0.0.0.0:8080/mcp", "0.0.0.0", 8080]
  ])("--listen %s is %s, port %d", (typed, host, port) => {
    expect(Listen.parse(Arguments.parse(["--listen", typed], DemoServer))).toEqual({ host, port })
  })
})

describe("bad usage is refused with its cause", () => {
  it.each([
    [[], /Name a server/],
    [["--"], /Name a server/],
    [["node", "server.js"], /"node" is not a URL.*put -- before/],
    [["server.py"], /put -- before/],
    [["./server"], /put -- before/],
    [["package.json"], /put -- before/],
    [["npx", "-y", "server"], /Unknown option -y.*put -- before/],
    [["--", "node server.js"], /Remove the quotes/],
    [[url, "--", "node"], /not both/],
    [[url, "more"], /Unexpected argument "more"/],
    [["ws://localhost"], /http:\/\/ or https:\/\//],
    [["localhost:99999"], /not a valid URL/],
    [["--jsno", url], /Unknown option --jsno\. The options are .*--json/],
    [["--constructor", url], /Unknown option/],
    [["--json=yes", url], /takes no value/],
    [[url, "--mode"], /--mode needs a value/],
    [["--cache", "--json", url], /--cache needs a value/],
    [["--mode", "auto", "--mode", "legacy", url], /given twice/],
    [["--mode", "2025/11/25", url], /YYYY-MM-DD.*2025-11-25/],
    [["--mode", "2025-01-01", url], /Known: 2026-07-28/],
    [["--opening", "eager", url], /discover, lazy/],
    [["--timeout", "0", url], /above zero/],
    [["--timeout", "-1", url], /above zero/],
    [["--timeout", "1,5", url], /number of seconds/],
    [["--header", "'A:b'", url], /single quote.*cmd\.exe.*--header "Name: value"/],
    [["--header", "'A:", "b'", url], /single quote.*cmd\.exe/],
    [["--header", "A: b", "--", "node"], /needs a URL/]
  ])("probe %j", (argv, cause) => expect(refusal(Probe, argv)).toMatch(cause))

  it.each([
    [[url], /Name a method/],
    [["--", "node"], /Name a method/],
    [["m", "--params", "{", url], /not JSON/],
    [["m", "--params", "[]", url], /must be a JSON object/],
    [["m", "--params", "{name:echo}", url], /without double quotes/],
    [["m", "--params", "'{a:1}'", url], /shell may have removed.*--params "@params\.json"/],
    [["m", "--params", "{“a”: 1}", url], /curly quotes/]
  ])("call %j", (argv, cause) => expect(refusal(Call, argv)).toMatch(cause))

  it.each([
    [["--era", "old"], /dual, modern, legacy/],
    [["--listen", "localhost"], /needs a port/],
    [["--listen", "65536"], /needs a port/],
    [["--listen", "::1:80"], /\[::1\]:8080/],
    [["8080"], /Unexpected argument "8080"/]
  ])("demo-server %j", (argv, cause) => expect(refusal(DemoServer, argv)).toMatch(cause))

  it.each([
    [["--header", "Bearer hunter2", url]],
    [["--header", "Authorization:", "hunter2", url]],
    [["--header", "Authorization:Bearer", "hunter2", url]],
    [["--header", "A: hunter2\r\nB: c", url]],
    [["http://me:hunter2@localhost/mcp"]],
    [["http://me:hunter2@localhost:99999/mcp"]],
    [["http://localhost:99999/mcp?key=hunter2"]],
    [["--token=hunter2", url]],
    [["--params", `{"key":hunter2}`, url]]
  ])("and without the credential in %j", (argv) => expect(refusal(Call, ["m", ...argv])).not.toContain("hunter2"))
})
