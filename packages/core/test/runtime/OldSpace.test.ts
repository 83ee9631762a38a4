import { execFile } from "node:child_process"
import { promisify } from "node:util"
import { afterEach, describe, expect, it, vi } from "vitest"
import { oldSpaceBytes } from "../../src/runtime/OldSpace.ts"

const megabyte = 2 ** 20
const built = new URL("../../dist/runtime/OldSpace.js", import.meta.url).href
const print = `import("${built}").then(({ oldSpaceBytes }) => console.log(String(oldSpaceBytes() / 2 ** 20)))`

const inWorker = (options: object) =>
  `new (require("node:worker_threads").Worker)(${JSON.stringify(print)}, ${JSON.stringify({ eval: true, ...options })})`

const run = async (flags: ReadonlyArray<string>, NODE_OPTIONS = "", script = print): Promise<number> =>
  Number((await promisify(execFile)(process.execPath, [...flags, "-e", script], { env: { NODE_OPTIONS } })).stdout)

describe("a real process", () => {
  it.each([
    [["--max-old-space-size=256"], ""],
    [["-max_old-space_size=+0256"], ""],
    [["--max-old-space-size=64", "--max-old-space-size=256", "--max-semi-space-size=100"], ""],
    [["--max-old-space-size=256"], "--max-old-space-size=64"],
    [[], "--no-warnings  --max_old_space_size=256"],
    [[], `"--max-old-space-size"="256" --title="a \\" --max-old-space-size=64"`]
  ])("has the limit that %j and NODE_OPTIONS=%j set", async (flags, options) => {
    expect(await run(flags, options)).toBe(256)
  })

  it.runIf(process.allowedNodeEnvironmentFlags.has("--max-old-space-size-percentage"))(
    "takes a percentage over a size",
    async () => {
      const flags = ["--max-old-space-size-percentage", "10", "--max-old-space-size=64", "--max-semi-space-size=1"]
      const heap = await run(flags, "", "console.log(String(v8.getHeapStatistics().heap_size_limit / 2 ** 20))")
      expect(await run(flags)).toBe(heap - 3)
    }
  )

  it("does not believe a larger limit that was set for its children", async () => {
    const script = `process.env.NODE_OPTIONS = "--max-old-space-size=9000"; ${print}`
    expect(await run([], "--max-old-space-size=256", script)).toBeLessThanOrEqual(256)
  })

  it("has a worker's own limit, unless a flag overrides it", async () => {
    const script = inWorker({ resourceLimits: { maxOldGenerationSizeMb: 100 } })
    expect(await run([], "", script)).toBe(100)
    expect(await run(["--max-old-space-size=256"], "", script)).toBe(256)
  })

  it("has the limit of a flag that a worker cannot see", async () => {
    expect(await run(["--max-old-space-size=128"], "", inWorker({ execArgv: [] }))).toBe(128)
  })
})

describe("a described process", () => {
  afterEach(() => void vi.unstubAllGlobals())

  const under = (process: unknown) => {
    vi.stubGlobal("process", process)
    const bytes = oldSpaceBytes()
    vi.unstubAllGlobals()
    return bytes && bytes / megabyte
  }

  const node = (container: number, heap: number) => ({
    versions: { v8: "13" },
    env: {},
    execArgv: [],
    constrainedMemory: () => container * megabyte,
    getBuiltinModule: () => ({
      getHeapStatistics: () => ({ heap_size_limit: heap * megabyte }),
      totalmem: () => 32_768 * megabyte,
      resourceLimits: {}
    })
  })

  it.each([
    { container: 0, heap: 4288, limit: 4096 },
    { container: 2048, heap: 1120, limit: 1024 },
    { container: 1024, heap: 524, limit: 476 },
    { container: 512, heap: 259, limit: 235 },
    { container: 128, heap: 259, limit: 64 }
  ])("with no flag has $limit MB of a heap of $heap in a container of $container", ({ container, heap, limit }) => {
    expect(under(node(container, heap))).toBe(limit)
  })

  it.each([
    ["a browser", undefined],
    ["a bundler's stand-in", { env: {} }],
    ["Bun", { ...node(0, 4288), versions: { v8: "13", bun: "1" } }],
    ["Deno", { ...node(0, 4288), versions: { v8: "13", deno: "2" } }],
    ["workerd", { ...node(0, 4288), versions: { v8: "" } }]
  ])("has no limit in %s", (_, process) => {
    expect(under(process)).toBeUndefined()
  })
})
