// Official clients through the bridge to official servers, as a command and in process.
import assert from "node:assert/strict"
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { test } from "node:test"
import { setTimeout as sleep } from "node:timers/promises"
import { Client as Client2 } from "@modelcontextprotocol/client"
import { Client as Client1 } from "sdk-1.32/client/index.js"
import { ElicitRequestSchema, ToolListChangedNotificationSchema } from "sdk-1.32/types.js"
import { Sdk } from "../../packages/core/dist/index.js"
import { ChildProcessTransport, HttpListener } from "../../packages/node/dist/index.js"
import { clients } from "./Clients.mjs"
import { legacy } from "./peers/lively.mjs"
import { cliServer, servers, start } from "./Servers.mjs"

const named = (peers, name) => peers.find((peer) => peer.name === `TypeScript SDK ${name}`)
const [old, pinned] = [named(clients, "1.32"), named(clients, "2.6, pinned")]
const transports = ["stdio", "http"]

const lively = (era) => ({
  name: `the ${era} server`,
  command: (...where) => [process.execPath, join(import.meta.dirname, "peers/lively.mjs"), era, ...where]
})

const bridged = async (t, server, upstream, downstream) =>
  start(t, cliServer(["bridge"], (await start(t, server, upstream)).args), downstream)

const elicit = ({ message }) => ({ action: "accept", content: { word: message.toUpperCase() } })

const call = async (client, name, text = "", options) => {
  const params = { name, arguments: { text } }
  const result = await (client instanceof Client1
    ? client.callTool(params, undefined, options)
    : client.callTool(params, options))
  return result.content[0].text
}

/** A call, an elicitation, a list change and a cancellation. */
const exercise = async (t, client) => {
  const folder = mkdtempSync(join(tmpdir(), "bridge-"))
  t.after(() => rmSync(folder, { recursive: true }))
  try {
    assert.equal(await call(client, "echo", "marco é"), "marco é")
    assert.equal(await call(client, "ask", "which"), "which: WHICH")

    const changed = Promise.withResolvers()
    const change = client instanceof Client1 ? ToolListChangedNotificationSchema : "notifications/tools/list_changed"
    client.setNotificationHandler(change, changed.resolve)
    if (client.getNegotiatedProtocolVersion?.() === "2026-07-28") await client.listen({ toolsListChanged: true })
    await call(client, "change")
    await changed.promise

    const file = join(folder, "log")
    writeFileSync(file, "")
    const logged = async (word) => {
      while (!readFileSync(file, "utf8").includes(word)) await sleep(20, undefined, { signal: t.signal })
    }
    const cancel = new AbortController()
    const cancelled = assert.rejects(call(client, "wait", file, { signal: cancel.signal }))
    await logged("started")
    cancel.abort()
    await Promise.all([cancelled, logged("cancelled")])
    assert.equal(await call(client, "ask", "again"), "again: AGAIN")
  } finally {
    await client.close()
  }
}

for (const era of ["legacy", "modern"]) {
  for (const upstream of transports) {
    for (const downstream of transports) {
      for (const client of [old, pinned]) {
        void test(`${client.name} on ${downstream} works with a ${era}-only server on ${upstream}`, async (t) =>
          exercise(t, await client.connect(await bridged(t, lively(era), upstream, downstream), { elicit })))
      }
    }

    void test(`20 modern clients at once each get their own question from a ${era} server on ${upstream}`, async (t) => {
      const target = await bridged(t, lively(era), upstream, "http")
      const one = async (_, index) => {
        const seen = []
        const client = await pinned.connect(target, {
          elicit: ({ message }) => (seen.push(message), { action: "accept", content: { word: `answer ${index}` } })
        })
        const text = await call(client, "ask", `question ${index}`).finally(() => client.close())
        assert.deepEqual([seen, text], [[`question ${index}`], `question ${index}: answer ${index}`])
      }
      await Promise.all(Array.from({ length: 20 }, one))
    })
  }
}

void test("a pinned modern client reaches a server that has only HTTP+SSE", async (t) => {
  const target = await bridged(t, named(servers, "1.0"), "sse", "stdio")
  const [result] = await pinned.call(target, [{ name: "echo", arguments: { text: "far" } }])
  assert.equal(result.content[0].text, "far")
})

const [info, capabilities] = [{ name: "interop", version: "1" }, { elicitation: {} }]

void test("a 1.x client on our transport works with a modern-only server at a URL", async (t) => {
  const client = new Client1(info, { capabilities })
  client.setRequestHandler(ElicitRequestSchema, ({ params }) => elicit(params))
  await client.connect(Sdk.transport((await start(t, lively("modern"), "http")).url))
  await exercise(t, client)
})

for (const mode of ["legacy", "auto", { pin: "2026-07-28" }]) {
  const era = mode === "legacy" ? "modern" : "legacy"
  void test(`a 2.x client in mode ${mode.pin ?? mode} on our transport works with a ${era}-only process`, async (t) => {
    const client = new Client2(info, { capabilities, versionNegotiation: { mode } })
    client.setRequestHandler("elicitation/create", ({ params }) => elicit(params))
    const [command, ...args] = lively(era).command("stdio")
    await client.connect(Sdk.transport(ChildProcessTransport.make(command, args)))
    await exercise(t, client)
  })
}

for (const client of [old, pinned]) {
  void test(`a wrapped 1.x server works with ${client.name}`, async (t) => {
    const server = Sdk.server(legacy)
    t.after(() => server.close())
    const { url } = await server.listen(HttpListener)
    await exercise(t, await client.connect({ transport: "http", url }, { elicit }))
  })
}
