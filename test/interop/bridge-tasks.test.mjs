// Official clients through the bridge to an SDK 1.32 server with tasks and URL elicitations.
import assert from "node:assert/strict"
import { appendFileSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { test } from "node:test"
import { setTimeout as sleep } from "node:timers/promises"
import { Client as Client2, StreamableHTTPClientTransport } from "@modelcontextprotocol/client"
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio"
import { CallToolResultSchema } from "sdk-1.32/types.js"
import { clients } from "./Clients.mjs"
import { cliServer, start } from "./Servers.mjs"

const named = (name) => clients.find((client) => client.name === `TypeScript SDK ${name}`)
const [old, pinned] = [named("1.32"), named("2.6, pinned")]
const transports = ["stdio", "http"]
const quick = { timeout: 30_000 }

const server = {
  name: "the server with tasks",
  command: (...where) => [process.execPath, join(import.meta.dirname, "peers/tasks.mjs"), ...where]
}

const bridged = async (t, upstream, downstream) =>
  start(t, cliServer(["bridge"], (await start(t, server, upstream)).args), downstream)

const closing = (t, client) => {
  t.after(() => client.close())
  return client
}

const elicit = ({ message }) => ({ action: "accept", content: { word: message.toUpperCase() } })
const callOf = (name, text) => ({ name, arguments: { text } })
const textOf = ({ content }) => content[0].text

/** A file in which the server writes what has happened, a word to a line. */
const journal = (t) => {
  const folder = mkdtempSync(join(tmpdir(), "bridge-tasks-"))
  t.after(() => rmSync(folder, { recursive: true }))
  const file = join(folder, "log")
  writeFileSync(file, "")
  const words = () => readFileSync(file, "utf8").split("\n").slice(0, -1)
  const logged = async (word) => {
    while (!words().includes(word)) await sleep(20, undefined, { signal: t.signal })
  }
  return { file, words, logged }
}

/** A modern client that declares URL questions, as those of Clients.mjs do not. */
const opensPages = async ({ command, url }, answer) => {
  const client = new Client2(
    { name: "interop", version: "1" },
    { versionNegotiation: { mode: { pin: "2026-07-28" } }, capabilities: { elicitation: { url: {} } } }
  )
  client.setRequestHandler("elicitation/create", ({ params }) => answer(params))
  await client.connect(
    url === undefined
      ? new StdioClientTransport({ command: command[0], args: command.slice(1) })
      : new StreamableHTTPClientTransport(new URL(url))
  )
  return client
}

for (const upstream of transports) {
  for (const downstream of transports) {
    const hops = `from ${downstream} to ${upstream}`

    void test(`a modern client calls tools that require a task, ${hops}`, quick, async (t) => {
      const client = closing(t, await pinned.connect(await bridged(t, upstream, downstream), { elicit }))
      assert.equal(textOf(await client.callTool(callOf("echo", "marco é"))), "marco é")
      assert.doesNotMatch(
        JSON.stringify([client.getServerCapabilities(), await client.listTools()]),
        /"tasks":|taskSupport/
      )

      const failed = await client.callTool(callOf("fail", "no"))
      assert.deepEqual([failed.isError, textOf(failed)], [true, "no"])

      const asked = await client.callTool(callOf("ask", "which"))
      assert.equal(textOf(asked), "which: WHICH")
      assert.doesNotMatch(JSON.stringify(asked), /related-task/)

      const { file, words, logged } = journal(t)
      const cancel = new AbortController()
      const cancelled = assert.rejects(client.callTool(callOf("wait", file), { signal: cancel.signal }))
      await logged("started")
      cancel.abort()
      await Promise.all([cancelled, logged("cancelled")])
      assert.equal(textOf(await client.callTool(callOf("ask", "again"))), "again: AGAIN")
      assert.deepEqual(words(), ["started", "cancelled"])
    })

    void test(`a 2025-11-25 client uses the server's tasks itself, ${hops}`, quick, async (t) => {
      const client = closing(t, await old.connect(await bridged(t, upstream, downstream), { elicit }))
      const { tasks } = client.experimental
      const { tools } = await client.listTools()
      assert.equal(tools.find(({ name }) => name === "ask").execution.taskSupport, "required")

      const events = await Array.fromAsync(tasks.callToolStream(callOf("ask", "which")))
      const [{ task }, { result }] = [events[0], events.at(-1)]
      assert.equal(textOf(result), "which: WHICH")
      assert.deepEqual(result._meta["io.modelcontextprotocol/related-task"], { taskId: task.taskId })
      assert.deepEqual(await tasks.getTaskResult(task.taskId, CallToolResultSchema), result)

      const { file, logged } = journal(t)
      const { value: waiting } = await tasks.callToolStream(callOf("wait", file)).next()
      await logged("started")
      assert.equal((await tasks.cancelTask(waiting.task.taskId)).status, "cancelled")
      assert.deepEqual(
        (await tasks.listTasks()).tasks.map(({ taskId, status }) => [taskId, status]),
        [
          [task.taskId, "completed"],
          [waiting.task.taskId, "cancelled"]
        ]
      )

      await assert.rejects(client.callTool(callOf("connect", journal(t).file)), ({ code, elicitations }) => {
        assert.deepEqual([code, elicitations.map(({ url }) => url)], [-32042, ["https://example.com/connect"]])
        return true
      })
    })
  }

  void test(`a modern client is asked to open the page that a server on ${upstream} requires`, quick, async (t) => {
    const { file, words } = journal(t)
    const [actions, urls] = [["decline", "accept"], []]
    const answer = ({ url }) => {
      urls.push(url)
      const action = actions.shift()
      if (action === "accept") appendFileSync(file, "opened\n")
      return { action }
    }
    const client = closing(t, await opensPages(await bridged(t, upstream, upstream), answer))
    await assert.rejects(client.callTool(callOf("connect", file)), /example\.com\/connect/)
    assert.equal(textOf(await client.callTool(callOf("connect", file))), "connected")
    assert.deepEqual(urls, ["https://example.com/connect", "https://example.com/connect"])
    assert.deepEqual(words(), ["called", "called", "opened", "called"])
  })
}
