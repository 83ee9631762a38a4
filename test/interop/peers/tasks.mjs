// A server on SDK 1.32 whose tools run only as tasks, and one that wants a page opened first. Each takes { text }.
// Usage: node tasks.mjs stdio|http [PORT]
import { randomUUID } from "node:crypto"
import { appendFileSync, readFileSync } from "node:fs"
import { createServer } from "node:http"
import { InMemoryTaskMessageQueue, InMemoryTaskStore } from "sdk-1.32/experimental/tasks/stores/in-memory.js"
import { McpServer } from "sdk-1.32/server/mcp.js"
import { StdioServerTransport } from "sdk-1.32/server/stdio.js"
import { StreamableHTTPServerTransport } from "sdk-1.32/server/streamableHttp.js"
import { ElicitResultSchema, UrlElicitationRequiredError } from "sdk-1.32/types.js"
import { z } from "zod"
import { bySession } from "./sdk-v1-sessions.mjs"

const [transport, port] = process.argv.slice(2)
const inputSchema = { text: z.string() }
const said = (text) => ({ content: [{ type: "text", text }] })

/** By the id of each task of `wait`, the file in which its fate is written. */
const journals = new Map()

class Store extends InMemoryTaskStore {
  async updateTaskStatus(taskId, status, ...rest) {
    await super.updateTaskStatus(taskId, status, ...rest)
    if (journals.has(taskId)) appendFileSync(journals.get(taskId), `${status}\n`)
  }
}

const work = {
  echo: (text) => said(text),
  fail: (text) => ({ ...said(text), isError: true }),
  ask: async (message, taskId, { sendRequest }) => {
    const params = { message, requestedSchema: { type: "object", properties: { word: { type: "string" } } } }
    const options = { relatedTask: { taskId } }
    const { content } = await sendRequest({ method: "elicitation/create", params }, ElicitResultSchema, options)
    return said(`${message}: ${content.word}`)
  },
  wait: (file, taskId) => {
    journals.set(taskId, file)
    appendFileSync(file, "started\n")
    return new Promise(() => {})
  }
}

const serve = (channel) => {
  const server = new McpServer(
    { name: "tasks", version: "1" },
    {
      capabilities: { tasks: { list: {}, cancel: {}, requests: { tools: { call: {} } } } },
      taskStore: new Store(),
      taskMessageQueue: new InMemoryTaskMessageQueue()
    }
  )
  for (const [name, run] of Object.entries(work)) {
    const createTask = async ({ text }, extra) => {
      const task = await extra.taskStore.createTask({ pollInterval: 50 })
      const finish = async () => {
        const result = await run(text, task.taskId, extra)
        await extra.taskStore.storeTaskResult(task.taskId, result.isError ? "failed" : "completed", result)
      }
      setTimeout(() => finish().catch(console.error), 20)
      return { task }
    }
    server.experimental.tasks.registerToolTask(
      name,
      { inputSchema, execution: { taskSupport: "required" } },
      {
        createTask,
        getTask: (_, { taskId, taskStore }) => taskStore.getTask(taskId),
        getTaskResult: (_, { taskId, taskStore }) => taskStore.getTaskResult(taskId)
      }
    )
  }
  // The page is never fetched. Whoever opens it writes "opened" in the file.
  server.registerTool("connect", { inputSchema }, ({ text: file }) => {
    appendFileSync(file, "called\n")
    if (readFileSync(file, "utf8").includes("opened")) return said("connected")
    const page = { mode: "url", elicitationId: randomUUID(), url: "https://example.com/connect", message: "Connect" }
    throw new UrlElicitationRequiredError([page])
  })
  return server.connect(channel)
}

if (transport === "stdio") await serve(new StdioServerTransport())
else createServer(bySession(StreamableHTTPServerTransport, serve)).listen(Number(port), "127.0.0.1")
