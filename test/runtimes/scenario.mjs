// What every runtime runs: one server and one client, on Web APIs alone.
import { Mcp } from "mcp-negotiate"

const changed = "notifications/tools/list_changed"
const who = {
  method: "elicitation/create",
  params: { message: "Name?", requestedSchema: { type: "object", properties: { name: { type: "string" } } } }
}

export const serve = (options) => {
  const tools = {
    echo: async ({ text }, { progress }) => {
      await progress({ progress: 1 })
      return text
    },
    ask: async (_, { ask }) => (await ask({ who })).who.content.name,
    publish: () => server.publish(changed).then(() => "published"),
    hang: async (_, { progress, signal }) => {
      const aborted = new Promise((done) => signal.addEventListener("abort", done))
      await progress({ progress: 0 })
      // A Worker's request that waits on no timer and no I/O is taken for hung.
      const alive = setInterval(() => progress({ progress: 0 }), 50)
      await aborted
      clearInterval(alive)
      cancellations++
      return ""
    },
    cancellations: () => String(cancellations)
  }
  let cancellations = 0
  const server = Mcp.server({
    info: { name: "scenario", version: "1" },
    handlers: {
      "tools/list": () => ({ tools: Object.keys(tools).map((name) => ({ name, inputSchema: { type: "object" } })) }),
      "tools/call": async (params, context) => ({
        content: [{ type: "text", text: await tools[params.name](params.arguments, context) }]
      })
    },
    ...options
  })
  return server
}

/** Connects, tries each feature, and reports what came of it. */
export const exercise = async (target, mode, only) => {
  const answers = { "elicitation/create": () => ({ action: "accept", content: { name: "Ada" } }) }
  const client = await Mcp.connect(target, { mode, answers, timeout: "20 seconds" })
  const call = async (name, args, options) =>
    (await client.request("tools/call", { name, arguments: args }, options)).content[0].text
  const features = {
    call: async () => {
      let steps = 0
      return [await call("echo", { text: "héllo ☃" }, { onProgress: () => steps++ }), steps]
    },
    elicitation: () => call("ask"),
    subscription: async () => {
      const changes = await client.listen({ toolsListChanged: true }, { signal: AbortSignal.timeout(20_000) })
      await call("publish")
      await call("publish")
      const methods = []
      for await (const { method } of changes) if (methods.push(method) === 2) return methods
    },
    cancellation: async () => {
      const before = await call("cancellations")
      const controller = new AbortController()
      await call("hang", {}, { signal: controller.signal, onProgress: () => controller.abort() }).catch(() => {})
      for (let tries = 0; tries < 400; tries++) {
        if ((await call("cancellations")) !== before) return "seen"
        await new Promise((done) => setTimeout(done, 25))
      }
    }
  }
  try {
    const { version, trace } = await client.verdict()
    const report = { version, rules: trace.map(({ rule }) => rule), features: {} }
    for (const name of only ?? Object.keys(features)) report.features[name] = await features[name]().catch(String)
    return report
  } finally {
    await client.close()
  }
}

export const expected = {
  call: ["héllo ☃", 1],
  elicitation: "Ada",
  subscription: [changed, changed],
  cancellation: "seen"
}
