import { dirname, join } from "node:path"
import { writeFileSync } from "node:fs"
import { afterEach, expect, test, vi } from "vitest"
import * as Access from "../src/cli/Access.ts"
import * as Arguments from "../src/cli/Arguments.ts"
import * as HostConfig from "../src/cli/HostConfig.ts"
import { lookUp, merge } from "../src/Environment.ts"
import { saved } from "./cli/Saved.ts"
import { pretend } from "./Platform.ts"

afterEach(() => void vi.unstubAllEnvs())

const layers = [{ Path: "a", KEPT: "a", GONE: "a" }, undefined, { PATH: "b", gone: undefined }]

test("on Windows, a layer overrides and unsets a name in any case", () => {
  pretend("win32")
  expect(merge(...layers)).toStrictEqual({ PATH: "b", KEPT: "a", gone: undefined })
  expect(["kept", "GONE", "constructor"].map((name) => lookUp(name, merge(...layers)))).toEqual([
    "a",
    undefined,
    undefined
  ])
})

test("elsewhere, names that differ in case are different variables", () => {
  pretend("linux")
  expect(merge(...layers)).toStrictEqual({ Path: "a", PATH: "b", KEPT: "a", GONE: "a", gone: undefined })
  expect(lookUp("kept", merge(...layers))).toBeUndefined()
})

const withArgument = (arg: string) => ({ mcpServers: { a: { command: "node", args: [arg] } } })
const url = "http://localhost/mcp"

test.each([
  [".mcp.json", withArgument("${MY_NAME}")],
  ["mcp.json", withArgument("${env:my_name}")],
  ["mcp.json", withArgument("${MY_NAME:-none}")],
  [".gemini/settings.json", withArgument("is-$MY_NAME")],
  ["opencode.json", { mcp: { a: { type: "local", command: ["node", "{env:MY_NAME}"] } } }],
  ["codex.json", { mcp_servers: { a: { url, bearer_token_env_var: "MY_NAME" } } }],
  ["codex.json", { mcp_servers: { a: { url, env_http_headers: { a: "MY_NAME" } } } }]
])("%s with %j finds My_Name on Windows alone", (name, content) => {
  vi.stubEnv("My_Name", "was-found")
  const file = saved(content, name)
  pretend("linux")
  expect(JSON.stringify(HostConfig.read(file))).not.toContain("was-found")
  pretend("win32")
  expect(JSON.stringify(HostConfig.read(file))).toContain("was-found")
})

test("on Windows, env overrides envFile and what is inherited, for the arguments too", () => {
  vi.stubEnv("ONE", "inherited").stubEnv("TWO", "inherited")
  const a = { command: "node", args: ["${ONE}", "${TWO}"], envFile: ".env", env: { two: "entry" } }
  const file = saved({ mcpServers: { a } }, ".mcp.json")
  writeFileSync(join(dirname(file), ".env"), "one=file\nTWO=file\n")
  pretend("win32")
  const { args, env } = HostConfig.pick(file, "a")
  expect([args, env]).toEqual([["file", "entry"], { one: "file", two: "entry" }])
})

test("on Windows, a header names a variable in any case, even ProgramFiles(x86)", () => {
  vi.stubEnv("ProgramFiles(x86)", "there")
  pretend("win32")
  const args = Arguments.parse(["-H", "A: ${env:PROGRAMFILES(X86)}"], { usage: "", flags: Access.flags })
  expect(Access.parse(args).headers).toEqual({ a: "there" })
})
