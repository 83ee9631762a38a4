/** A start costs what it loads, so these tests list modules and measure no time. */
import { execFile } from "node:child_process"
import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { promisify } from "node:util"
import { rolldown } from "rolldown"
import { describe, expect, it } from "vitest"
import { bin, demoServer, forecast, listening, patient, scratchFile } from "./cli/Bin.ts"

const root = fileURLToPath(new URL("../../..", import.meta.url))
const preload = new URL("fixtures/loaded.mjs", import.meta.url).href

/** A chunk stands for the sources that it was made of. */
const sourcesOf = (url: string): ReadonlyArray<string> => {
  if (!/\/dist\/(bin|library)\b/.test(url) || !existsSync(new URL(`${url}.map`))) return [url]
  const { sources } = JSON.parse(readFileSync(new URL(`${url}.map`), "utf8")) as { sources: Array<string> }
  return sources.map((source) => new URL(source, url).href)
}

/** The files that a process loads, and the sources in them. Paths start at the checkout. */
const load = async (args: ReadonlyArray<string>, input = "") => {
  const env = { ...process.env, LOADED: scratchFile() }
  const running = promisify(execFile)(process.execPath, ["--import", preload, ...args], { cwd: root, env })
  running.child.stdin?.end(input)
  const { stdout } = await running
  const urls = JSON.parse(readFileSync(env.LOADED, "utf8")) as Array<string>
  const short = (url: string) => url.replace(/^file:.*\/(?=(packages\/\w+\/(src|dist)|node_modules)\/)/, "")
  return { stdout, files: urls.map(short), sources: urls.flatMap(sourcesOf).map(short) }
}

const program = (code: string, ...args: Array<string>) => ["--input-type=module", "--eval", code, ...args]

const parts = {
  effect: /effect\/dist\//,
  schema: /effect\/dist\/Schema\.js/,
  effectHttp: /effect\/dist\/http\//,
  client: /core\/src\/client\/Client\.ts/,
  server: /core\/src\/server\/Server\.ts/,
  bridge: /core\/src\/bridge\/Bridge\.ts/,
  check: /core\/src\/check\//,
  testkit: /testkit\/src\//,
  // The modules that `mcp-negotiate/node` exports have to be there. What does their work does not.
  redis: /@redis\/|stores\/Redis(?!SessionStore)/,
  webSocket: /node_modules\/ws\//,
  oauth: /oauth4webapi|src\/oauth\/(?!OAuth|Options)/,
  http: /^node:https?$/,
  undici: /^node:internal\/deps\/undici/,
  otherPackages: /^node_modules\/(?!effect\/)/
}

const partsIn = ({ sources }: { sources: ReadonlyArray<string> }) =>
  Object.entries(parts).flatMap(([name, pattern]) => (sources.some((source) => pattern.test(source)) ? [name] : []))

const params = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "test", version: "1" } }
const initialize = `${JSON.stringify({ jsonrpc: "2.0", id: 1, method: "initialize", params })}\n`

describe("the library", () => {
  const core = ["effect", "client", "server", "bridge", "check"]

  it("loads no Redis, WebSocket, OAuth or HTTP code until it is used", async () => {
    const loaded = await load(program(`import "mcp-negotiate"; import "mcp-negotiate/node"`))
    expect(partsIn(loaded)).toEqual(core)
    expect(loaded.files.filter((file) => /^packages\/\w+\/dist\/(?!library\/)/.test(file))).toEqual([])
  })

  it("loads none of Node's modules for processes and hashes until they are used", async () => {
    const { files } = await load(program(`import "mcp-negotiate"; import "mcp-negotiate/node"`))
    expect(files).toContain("node:net")
    expect(files.filter((file) => /^node:(child_process|crypto)$/.test(file))).toEqual([])
  })

  it("loads Effect's HTTP client with the first fetch", async () => {
    const code = `import { Mcp } from "mcp-negotiate"
      const client = await Mcp.connect(process.argv[1])
      console.log((await client.request("tools/list")).tools.length)
      await client.close()`
    const loaded = await load(program(code, (await listening()).url))
    expect(loaded.stdout).toBe("2\n")
    expect(partsIn(loaded)).toEqual(expect.arrayContaining(["effectHttp", "undici"]))
  })

  it("has one copy of what its entry points share", async () => {
    const code = ["", "/machines", "/node", "/testkit"].map((entry) => `import "mcp-negotiate${entry}"`).join("\n")
    const { sources } = await load(program(code))
    const ours = sources.filter((source) => source.startsWith("packages/"))
    expect(ours).toContain("packages/core/src/protocol/Errors.ts")
    expect(ours).toEqual([...new Set(ours)])
  })

  it.for(["browser", "node"] as const)("gives a bundler for %s only the modules that are used", async (platform) => {
    const input = join(root, "entry.js")
    const entry = {
      name: "entry",
      resolveId: (id: string) => (id === input ? id : null),
      load: (id: string) => (id === input ? `export { connect } from "mcp-negotiate"` : null)
    }
    const bundle = await rolldown({ input, platform, external: /^effect\//, plugins: [entry] })
    const { output } = await bundle.generate().finally(() => bundle.close())
    expect(output).toHaveLength(1)
    expect(output[0].code).toContain("ConnectionFailed")
    expect(output[0].code.includes("An HTTP request could not be handled")).toBe(false)
  })
})

describe("the command line", () => {
  const child = [...patient, ...demoServer()]

  it.for([
    ["--help", [], ["effect"]],
    ["demo-server", [], ["effect", "schema", "server"]],
    ["probe", child, ["effect", "client"]],
    ["call", [...forecast, ...child], ["effect", "client"]],
    ["check", demoServer(), ["effect", "client", "check"]],
    ["bridge", child, ["effect", "client", "bridge"]]
  ] as const)("loads only what %s needs", async ([command, args, needed]) => {
    const loaded = await load([bin, command, ...args], initialize)
    expect(loaded.stdout).not.toBe("")
    // Only Windows needs a package to start a process.
    const starts = process.platform === "win32" && args.length > 0
    expect(partsIn(loaded).filter((part) => !(starts && part === "otherPackages"))).toEqual(needed)
    expect(loaded.files.filter((file) => /effect\/dist\/|^packages\/\w+\/dist\/(?!bin\b)/.test(file))).toEqual([])
  })
})
