// One replica: `node replica.mjs NAME REDIS_URL`. It prints its port, then a line for each event, and drains on SIGTERM.
import { once } from "node:events"
import { Mcp } from "mcp-negotiate"
import { HttpListener, RedisSessionStore } from "../../packages/node/dist/index.js"

const [name, redis] = process.argv.slice(2)
const who = {
  method: "elicitation/create",
  params: { message: "Name?", requestedSchema: { type: "object", properties: { name: { type: "string" } } } }
}

const tools = {
  where: () => name,
  ask: async ({ ask, once: first }) => {
    const began = await first("began", () => name)
    return `${began} ${(await ask({ who })).who.content.name} ${name}`
  },
  publish: async () => {
    await server.publish("notifications/tools/list_changed")
    await server.publish("notifications/resources/updated", { uri: "test://a" })
    return name
  },
  /** Publishes more than the sockets to a subscriber can hold. */
  burst: async () => {
    const padding = "x".repeat(4000)
    for (let n = 0; n < 10_000; n++) {
      await server.publish("notifications/resources/updated", { uri: "test://a", n, padding })
    }
    return name
  },
  /** Runs until it is cancelled, or until a line comes on stdin. */
  wait: async ({ signal }) => {
    console.log("waiting")
    await once(process.stdin, "data", { signal }).catch(() => console.log("cancelled"))
    return name
  }
}

const server = Mcp.server({
  info: { name, version: "1" },
  secret: "the same on every replica",
  grace: "1 minute",
  layer: RedisSessionStore.layer(redis),
  handlers: {
    "resources/list": () => ({ resources: [] }),
    "tools/call": async (params, context) => ({ content: [{ type: "text", text: await tools[params.name](context) }] })
  }
})

process.once("SIGTERM", async () => {
  const closed = server.close()
  setImmediate(() => console.log("draining"))
  await closed
  process.stdin.destroy()
})
console.log(`port ${(await server.listen(HttpListener)).port}`)
