/** Each subject is a process with a 256 MB heap. Buffers are outside the heap, so its peak size is checked as well. */
import { execFile, spawn } from "node:child_process"
import { once } from "node:events"
import * as Http from "node:http"
import { createInterface } from "node:readline"
import { Readable } from "node:stream"
import { text } from "node:stream/consumers"
import { fileURLToPath } from "node:url"
import { promisify } from "node:util"
import { describe, expect, it, onTestFinished, vi } from "vitest"

const small = (name: string, ...args: Array<string>) => [
  "--max-old-space-size=256",
  // Newer releases of Node default to a young generation so large that its garbage would blur the peak.
  "--max-semi-space-size=16",
  "--expose-gc",
  fileURLToPath(new URL(`transports/${name}.mjs`, import.meta.url)),
  ...args
]
const start = (name: string, ...args: Array<string>) => {
  const child = spawn(process.execPath, small(name, ...args), { stdio: ["pipe", "pipe", "inherit"] })
  onTestFinished(() => void child.kill("SIGKILL"))
  return child
}
const listening = async (name: string) => String(await once(start(name, "http").stdout, "data")).trim()

const version = "2026-07-28"
const _meta = {
  "io.modelcontextprotocol/protocolVersion": version,
  "io.modelcontextprotocol/clientCapabilities": {},
  progressToken: 1
}
const request = (id: number, method: string, params = {}) =>
  JSON.stringify({ jsonrpc: "2.0", id, method, params: { ...params, _meta } })
const [head, tail] = request(1, "echo", { text: "|" }).split("|") as [string, string]
const huge = [head, ...Array<string>(200).fill("x".repeat(1e6)), tail]
const deep = request(2, "echo", { text: "|" }).replace('"|"', "[".repeat(100_000) + "]".repeat(100_000))
const refusal = (limit: string) => ({ error: { code: -32600, message: expect.stringContaining(`${limit} limit`) } })

/** Resolves once a count has stopped moving. If it only paused, the test is weaker but still right. */
const settled = async (count: () => number | Promise<number>) => {
  let before = -1
  await vi.waitUntil(async () => before === (before = await count()) && before > 0, { timeout: 60_000, interval: 300 })
  return before
}

describe("a server on stdio", () => {
  const reading = (stdout: Readable) => {
    const lines = createInterface({ input: stdout })[Symbol.asyncIterator]()
    return async () => JSON.parse((await lines.next()).value)
  }

  it("refuses a 200 MB line and 100,000 levels, and answers the next request", async () => {
    const { stdin, stdout } = start("server")
    Readable.from([...huge, `\n${deep}\n${request(3, "status")}\n`]).pipe(stdin, { end: false })
    const next = reading(stdout)
    expect(await next()).toMatchObject({ id: 1, ...refusal("messageBytes") })
    expect(await next()).toMatchObject({ id: 2, ...refusal("nesting") })
    expect((await next()).result.peakMegabytes).toBeLessThan(256)
  })

  it.for([
    ["notifications", [request(1, "flood", { count: 300, length: 1e6 })]],
    ["results", Array.from({ length: 300 }, (_, id) => request(id, "large", { length: 1e6 }))]
  ] as const)("holds back 300 MB of %s while its reader stalls, and then answers", async ([, requests]) => {
    const { stdin, stdout } = start("server")
    stdin.write(`${requests.join("\n")}\n`)
    await once(stdout, "readable")
    await settled(() => stdout.readableLength)
    const next = reading(stdout)
    for (let answered = 0; answered < requests.length;) if ("result" in (await next())) answered++
    stdin.write(`${request(1000, "status")}\n`)
    const { result } = await next()
    expect(result.produced).toBe(300)
    expect(result.peakMegabytes).toBeLessThan(256)
  })
})

describe("a server on HTTP", () => {
  const post = async (url: string, method: string, pieces: Array<string>, extra = {}) => {
    const headers = {
      "content-type": "application/json",
      accept: "application/json, text/event-stream",
      "mcp-protocol-version": version,
      "mcp-method": method,
      ...extra
    }
    const outgoing = Http.request(url, { method: "POST", headers, agent: false }).on("error", () => {})
    onTestFinished(() => void outgoing.destroy())
    Readable.from(pieces).pipe(outgoing)
    const [response] = await once(outgoing, "response")
    return response as Http.IncomingMessage
  }
  const ask = async (...args: Parameters<typeof post>) => JSON.parse(await text(await post(...args)))
  const status = async (url: string) => (await ask(url, "status", [request(3, "status")])).result

  it("refuses a 200 MB body, declared or not, and 100,000 levels, and answers the next request", async () => {
    const url = await listening("server")
    const length = head.length + 200e6 + tail.length
    expect(await ask(url, "echo", huge)).toMatchObject(refusal("messageBytes"))
    expect(await ask(url, "echo", huge, { "content-length": length })).toMatchObject(refusal("messageBytes"))
    expect(await ask(url, "echo", [deep])).toMatchObject(refusal("nesting"))
    expect((await status(url)).peakMegabytes).toBeLessThan(256)
  })

  it("holds back 300 MB of notifications while their reader stalls, and answers others", async () => {
    const url = await listening("server")
    await post(url, "flood", [request(1, "flood", { count: 300, length: 1e6 })])
    expect(await settled(async () => (await status(url)).produced)).toBeLessThan(100)
    expect((await status(url)).peakMegabytes).toBeLessThan(256)
  })
})

describe("a client", () => {
  const outcomes = async (...args: Array<string>) => {
    const report = JSON.parse((await promisify(execFile)(process.execPath, small("client", ...args))).stdout)
    expect(report.peakMegabytes).toBeLessThan(256)
    return report.outcomes
  }

  it.for([
    ["stdio", ""],
    ["node:http", "/json"],
    ["node:http", "/events"],
    ["fetch", "/json"],
    ["fetch", "/events"]
  ] as const)("on %s %s refuses 200 MB and 100,000 levels, and makes the next call", async ([transport, path]) => {
    const url = path && (await listening("excess")) + path
    expect(await outcomes(transport, url, "huge", "deep", "next")).toEqual(["messageBytes", "nesting", "fine"])
  })

  it("does not hoard 300 MB of requests for a server that has stopped reading", async () => {
    expect(await outcomes("stdio", "", "stall", "uploads")).toEqual(["fine", "TimedOut"])
  })

  it("holds back 300 MB of notifications while their subscriber stalls, then delivers them", async () => {
    expect(await outcomes("stdio", "", "flood", "next")).toEqual(["300 delivered", "fine"])
  })
})
