// Our client and server on the transports of the official SDKs.
import assert from "node:assert/strict"
import { spawnSync } from "node:child_process"
import { once } from "node:events"
import { join } from "node:path"
import { PassThrough } from "node:stream"
import { describe, test } from "node:test"
import { Client as Client2, StreamableHTTPClientTransport as Http2 } from "@modelcontextprotocol/client"
import { StdioServerTransport as StdioServer2 } from "@modelcontextprotocol/server/stdio"
import { Client as Client1 } from "sdk-1.32/client/index.js"
import { StdioServerTransport as StdioServer1 } from "sdk-1.32/server/stdio.js"
import { StreamableHTTPClientTransport } from "sdk-1.32/client/streamableHttp.js"
import { Mcp, Sdk } from "../../packages/core/dist/index.js"
import { HttpListener, WebSocketListener } from "../../packages/node/dist/index.js"
import { TransportContract } from "../../packages/testkit/dist/index.js"
import { releases } from "./Channels.ts"
import { servers, start } from "./Servers.mjs"

const info = { name: "interop", version: "1" }
const newest = { legacy: "2025-11-25", modern: "2026-07-28" }
const eras = Object.keys(newest)
const said = (text) => ({ content: [{ type: "text", text }] })
const answers = { "elicitation/create": ({ message }) => ({ action: "accept", content: { word: `${message}!` } }) }

const lively = (era) => ({
  name: `the ${era} server`,
  command: (...where) => [process.execPath, join(import.meta.dirname, "peers/lively.mjs"), era, ...where]
})

const connect = async (t, transport, options) => {
  const client = await Mcp.connect(transport, { answers, ...options })
  t.after(() => client.close())
  return client
}

const call = async (client, name, text = "", options) =>
  (await client.request("tools/call", { name, arguments: { text } }, options)).content[0].text

/** A server whose tool "wait" runs until it is cancelled. */
const ours = (t, options) => {
  const [started, cancelled] = [Promise.withResolvers(), Promise.withResolvers()]
  const handlers = {
    "tools/list": () => ({ tools: [] }),
    "tools/call": async ({ name, arguments: { text } }, { signal }) => {
      if (name !== "wait") return said(text)
      started.resolve()
      await once(signal, "abort")
      cancelled.resolve()
      return said("")
    }
  }
  const server = Mcp.server({ info, handlers, grace: 0, ...options })
  t.after(() => server.close())
  return { server, started: started.promise, cancelled: cancelled.promise }
}

/** A call beside one that waits, a cancellation, and a call after it. */
const exercise = async (client, { started, cancelled }, era) => {
  assert.equal((await client.verdict()).version, newest[era])
  const cancel = new AbortController()
  const waiting = assert.rejects(call(client, "wait", "", { signal: cancel.signal }), { name: "AbortError" })
  await started
  assert.equal(await call(client, "echo", "é 😀"), "é 😀")
  cancel.abort()
  await Promise.all([waiting, cancelled])
  assert.equal(await call(client, "echo", "after"), "after")
}

const pipes = (Stdio) => {
  const [up, down] = [new PassThrough(), new PassThrough()]
  return { up, down, client: new Stdio(down, up) }
}

for (const flags of [[], ["--exactOptionalPropertyTypes"]]) {
  void test(`the SDKs' transports need no cast under ${["--strict", ...flags].join(" ")}`, () => {
    const tsc = join(import.meta.dirname, "../../node_modules/typescript/bin/tsc")
    const options = [
      "--ignoreConfig",
      "--noEmit",
      "--strict",
      "--skipLibCheck",
      "--module",
      "nodenext",
      "--types",
      "node"
    ]
    const { status, stdout, stderr } = spawnSync(process.execPath, [tsc, ...options, ...flags, "Channels.ts"], {
      cwd: import.meta.dirname,
      encoding: "utf8"
    })
    assert.equal(status, 0, stdout + stderr)
  })
}

for (const [release, sdk] of Object.entries(releases)) {
  void describe(`the transports of SDK ${release}`, () => {
    void test("in memory, they keep the contract", async () => assert.equal((await sdk.contract()).length, 7))

    for (const era of eras) {
      void test(`in memory, they join our ${era} client and our server, which ends with them`, async (t) => {
        const [[near, far], rig] = [sdk.pair(), ours(t)]
        const connecting = connect(t, sdk.channel(near), { mode: era })
        const serving = rig.server.serve(sdk.channel(far))
        await exercise(await connecting, rig, era)
        await (await connecting).close()
        await serving
      })

      void test(`on stdio, they carry our client to an official ${era} server`, async (t) => {
        const client = await connect(t, sdk.stdio(...lively(era).command("stdio")))
        assert.equal((await client.verdict()).version, newest[era])
        assert.equal(await call(client, "ask", "which"), "which: which!")
      })

      void test(`on stdio, they carry our server to an official ${era} client`, async (t) => {
        const { up, down, client: end } = pipes(StdioServer2)
        void ours(t).server.serve(sdk.piped(up, down))
        const pinned = { versionNegotiation: { mode: { pin: newest.modern } } }
        const client = era === "legacy" ? new Client1(info) : new Client2(info, pinned)
        await client.connect(end)
        t.after(() => client.close())
        assert.equal((await client.callTool({ name: "echo", arguments: { text: "marco" } })).content[0].text, "marco")
      })
    }

    void test("a command that does not exist is named", () =>
      assert.rejects(Mcp.connect(sdk.stdio("no-such-mcp-server")), { _tag: "ConnectionFailed", message: /ENOENT/ }))

    void test("on Streamable HTTP, they fall back to a legacy server that refuses the probe", async (t) => {
      const client = await connect(t, sdk.http((await start(t, lively("legacy"), "http")).url))
      assert.equal((await client.verdict()).version, newest.legacy)
      assert.equal(await call(client, "echo", "marco"), "marco")
    })

    void test("on Streamable HTTP, they carry a legacy cancellation", async (t) => {
      const rig = ours(t)
      const { url } = await rig.server.listen(HttpListener)
      await exercise(await connect(t, sdk.http(url), { mode: "legacy" }), rig, "legacy")
    })

    void test("on HTTP+SSE, they reach a legacy server", async (t) => {
      const server = servers.find(({ name }) => name === "TypeScript SDK 1.32")
      const client = await connect(t, sdk.sse((await start(t, server, "sse")).url))
      assert.equal(await call(client, "echo", "marco"), "marco")
    })
  })
}

void describe("Streamable HTTP", () => {
  void test("2.6 carries questions and changes from an official modern server", async (t) => {
    const client = await connect(t, releases["2.6"].http((await start(t, lively("modern"), "http")).url))
    assert.equal(await call(client, "ask", "which"), "which: which!")
    const changes = await client.listen({ toolsListChanged: true })
    await call(client, "change")
    assert.equal((await changes.next()).value.method, "notifications/tools/list_changed")
  })

  void test("2.6 cancels a modern request by aborting its stream", async (t) => {
    const rig = ours(t)
    const { url } = await rig.server.listen(HttpListener)
    await exercise(await connect(t, releases["2.6"].http(url)), rig, "modern")
  })

  void test("2.6 fails a modern request whose stream ends with no response", async (t) => {
    const { server } = ours(t)
    const fetch = async (url, init) =>
      init.headers.get("mcp-method") === "tools/call"
        ? new Response("", { headers: { "content-type": "text/event-stream" } })
        : server.fetch(new Request(url, init))
    const client = await connect(t, Sdk.channel(new Http2(new URL("http://localhost/mcp"), { fetch })))
    await assert.rejects(call(client, "echo"), { _tag: "OutcomeUnknown", message: /ended before its response/ })
  })

  void test("2.6 turns an error with a status other than 400 into a lost connection, and the next call works", async (t) => {
    const { url } = await ours(t).server.listen(HttpListener)
    const client = await connect(t, releases["2.6"].http(url))
    await assert.rejects(client.request("prompts/list"), { _tag: "OutcomeUnknown", message: /-32601/ })
    assert.equal(await call(client, "echo", "marco"), "marco")
  })

  void test("1.32 lacks the modern headers, so it gets the legacy era, and names the version in each request", async (t) => {
    const { server } = ours(t)
    const versions = []
    const fetch = (url, init) => {
      if (init.body?.includes("tools/call")) versions.push(init.headers.get("mcp-protocol-version"))
      return server.fetch(new Request(url, init))
    }
    const create = () => new StreamableHTTPClientTransport(new URL("http://localhost/mcp"), { fetch })
    assert.equal(await call(await connect(t, Sdk.channel(create)), "echo", "marco"), "marco")
    assert.deepEqual(versions, [newest.legacy])
  })

  void test("1.32 cannot reach a modern-only server, and the error says what the server answered", async (t) => {
    const { url } = await start(t, lively("modern"), "http")
    await assert.rejects(Mcp.connect(releases["1.32"].http(url)), { message: /Unsupported protocol version/ })
  })
})

for (const era of eras) {
  void test(`the WebSocket of 1.32 carries our ${era} client`, async (t) => {
    const rig = ours(t)
    const { url } = await rig.server.listen(WebSocketListener)
    await exercise(await connect(t, releases["1.32"].webSocket(url), { mode: era }), rig, era)
  })
}

void test("a server on the stdio of 2.6 ends with its input", async (t) => {
  const { up, down } = pipes(StdioServer2)
  const serving = ours(t).server.serve(releases["2.6"].piped(up, down))
  up.end()
  await serving
})

void test("the contract finds that the stdio server of 1.32 never reports the end of its input", async () => {
  const pair = () => {
    const { up, down, client } = pipes(StdioServer1)
    for (const pipe of [up, down]) pipe.setMaxListeners(0)
    client.onclose = () => up.end()
    return [client, new StdioServer1(up, down)]
  }
  await assert.rejects(TransportContract.checkChannel(pair, { timeout: "2 seconds" }), ({ clauses }) =>
    clauses.includes("lets the server know when the client has gone")
  )
})
