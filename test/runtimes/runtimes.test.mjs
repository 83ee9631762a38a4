// Runs the built core as a client and as a server in Bun, Deno, workerd and Chromium. Everything stays on loopback.
import { build } from "esbuild"
import { convertV4MiniflareOptions, Miniflare } from "miniflare"
import assert from "node:assert/strict"
import { spawn } from "node:child_process"
import { once } from "node:events"
import { existsSync } from "node:fs"
import { createServer, request as forward } from "node:http"
import { delimiter, join } from "node:path"
import { createInterface } from "node:readline"
import { after, before, describe, it } from "node:test"
import { chromium } from "playwright-core"
import { HttpListener } from "../../packages/node/dist/index.js"
import { exercise, expected, serve } from "./scenario.mjs"

const here = import.meta.dirname
const versions = { modern: "2026-07-28", legacy: "2025-11-25" }
const eras = Object.keys(versions)

const assertWorks = ({ version, features }, era) => assert.deepEqual([version, features], [versions[era], expected])

/** A dual server is reached in the modern era by default, and in the legacy one on request. */
const modeOf = (era) => (era === "modern" ? "auto" : "legacy")

/** Our server on Node, until the test ends. */
const hosted = async (test, options) => {
  const server = serve(options)
  test.after(server.close)
  return server.listen(HttpListener)
}

const listening = async (listener) => {
  const server = createServer(listener).listen(0, "127.0.0.1")
  await once(server, "listening")
  return { origin: `http://127.0.0.1:${server.address().port}`, close: () => server.close().closeAllConnections() }
}

const relay = (request, response, url, added) => {
  const upstream = forward(url, { method: request.method, headers: request.headers }, (reply) =>
    reply.pipe(response.writeHead(reply.statusCode, { ...reply.headers, ...added }))
  )
  request.pipe(upstream).on("error", () => response.destroy())
  response.on("close", () => upstream.destroy())
}

const bundle = async (file) =>
  (await build({ entryPoints: [join(here, file)], bundle: true, format: "esm", write: false })).outputFiles[0].text

for (const [name, ...flags] of [
  ["bun", "--no-install"],
  ["deno", "run", "--no-lock", "--node-modules-dir=manual", "--allow-net=127.0.0.1", "--allow-env"]
]) {
  const firstLine = async (test, ...args) => {
    const env = { ...process.env, DENO_NO_UPDATE_CHECK: "1", DO_NOT_TRACK: "1", NO_COLOR: "1" }
    const command = join(here, "node_modules", name, name === "bun" ? "bin/bun.exe" : "deno")
    const child = spawn(command, [...flags, join(here, "process.mjs"), ...args], { env, stdio: [0, "pipe", 2] })
    const exited = once(child, "exit")
    test.after(() => child.kill("SIGKILL"))
    for await (const line of createInterface(child.stdout)) return { line, exited }
    assert.fail(`${name} printed nothing.`)
  }

  void describe(name, () => {
    for (const era of eras) {
      void it(`is a client of a ${era} server, and exits by itself`, async (test) => {
        const { line, exited } = await firstLine(test, (await hosted(test, { era })).url)
        assertWorks(JSON.parse(line), era)
        assert.deepEqual(await exited, [0, null])
      })

      void it(`serves a ${era} client`, async (test) => {
        const { line: port } = await firstLine(test)
        assertWorks(await exercise(`http://127.0.0.1:${port}/mcp`, modeOf(era)), era)
      })
    }
  })
}

void describe("workerd", () => {
  let script
  before(async () => (script = await bundle("worker.mjs")))

  /** Whatever the Worker fetches goes to `allowed`, or is refused. */
  const start = async (test, allowed) => {
    const miniflare = new Miniflare(
      convertV4MiniflareOptions({
        modules: true,
        script,
        compatibilityDate: "2026-07-01",
        compatibilityFlags: ["enable_request_signal"],
        durableObjects: { DURABLE: { className: "Durable", useSQLite: true } },
        host: "127.0.0.1",
        cf: false,
        telemetry: { enabled: false },
        outboundService: {
          node: (request, response) => (allowed ? relay(request, response, allowed) : response.writeHead(403).end())
        }
      })
    )
    test.after(() => miniflare.dispose())
    return miniflare.ready
  }

  for (const era of eras) {
    void it(`is a client of a ${era} server`, async (test) => {
      const { url } = await hosted(test, { era })
      assertWorks(await (await fetch(new URL(`/client?url=${url}`, await start(test, url)))).json(), era)
    })

    void it(`serves a ${era} client from a Worker`, async (test) => {
      assertWorks(await exercise(new URL("/mcp", await start(test)), modeOf(era)), era)
    })

    void it(`serves a ${era} client from a Durable Object`, async (test) => {
      assertWorks(await exercise(new URL("/durable", await start(test)), modeOf(era)), era)
    })
  }
})

void describe("Chromium", () => {
  let site, browser, page

  before(async () => {
    const script = await bundle("page.mjs")
    site = await listening(({ url }, response) =>
      url === "/page.js"
        ? response.setHeader("content-type", "text/javascript").end(script)
        : response.setHeader("content-type", "text/html").end(`<script type="module" src="/page.js"></script>`)
    )
    const onPath = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"))
    const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync)
    assert.ok(executablePath, "Put chromium on the PATH, or name it in CHROMIUM.")
    browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] })
    page = await browser.newPage()
    await page.goto(site.origin)
  })

  after(async () => {
    await browser?.close()
    site?.close()
  })

  const inPage = (url, only) => page.evaluate((args) => globalThis.exercise(...args), [url, undefined, only])

  /** A legacy server behind a CORS list that was written once and allows only these headers. */
  const behindList = async (test, allowed, seen, revisions) => {
    const { url } = await hosted(test, { era: "legacy", revisions })
    const cors = {
      "access-control-allow-origin": "*",
      "access-control-allow-methods": "GET, POST, DELETE",
      "access-control-allow-headers": allowed,
      "access-control-expose-headers": "mcp-session-id"
    }
    const front = await listening((request, response) => {
      const { method, headers } = request
      if (method === "OPTIONS") return response.writeHead(204, cors).end()
      seen.push(headers)
      relay(request, response, url, cors)
    })
    test.after(front.close)
    return `${front.origin}/mcp`
  }

  for (const era of eras) {
    void it(`crosses origins to our ${era} server`, async (test) => {
      assertWorks(await inPage((await hosted(test, { era, http: { cors: [site.origin] } })).url), era)
    })

    void it(`is a client of a ${era} server in a Web Worker`, async () => {
      assertWorks(await page.evaluate((served) => globalThis.exerciseWorker(served), era), era)
    })
  }

  void it("is told to check CORS when a server has not invited its origin", async (test) => {
    await assert.rejects(inPage((await hosted(test)).url), /CORS/)
  })

  void it("reaches a legacy server whose CORS list predates the modern headers", async (test) => {
    const seen = []
    const report = await inPage(await behindList(test, "content-type, mcp-session-id, mcp-protocol-version", seen))
    assertWorks(report, "legacy")
    assert.ok(report.rules.includes("probe.inconclusive"), report.rules.join())
    assert.equal(seen.at(-1)["mcp-protocol-version"], versions.legacy)
  })

  void it("reaches a server of 2025-03-26 whose CORS list predates MCP-Protocol-Version", async (test) => {
    const url = await behindList(test, "content-type, mcp-session-id", [], ["2025-03-26"])
    const { version, features } = await inPage(url, ["call", "subscription", "cancellation"])
    const { call, subscription, cancellation } = expected
    assert.deepEqual([version, features], ["2025-03-26", { call, subscription, cancellation }])
  })
})
