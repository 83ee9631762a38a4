// The released clients. A target is what `start` of Servers.mjs returns.
import { execFile } from "node:child_process"
import { join } from "node:path"
import { promisify } from "node:util"
import { EventSource } from "eventsource"
import { interpreter } from "./Python.mjs"

// SDK 1.0 expects a browser's.
globalThis.EventSource ??= EventSource

const info = { name: "interop", version: "1" }
const all = ["stdio", "http", "sse"]

const channel = (sdk, { transport, command, url }) => {
  if (transport === "stdio") return new sdk.StdioClientTransport({ command: command[0], args: command.slice(1) })
  return new (transport === "http" ? sdk.StreamableHTTPClientTransport : sdk.SSEClientTransport)(new URL(url))
}

const load = async (...modules) => Object.assign({}, ...(await Promise.all(modules.map((name) => import(name)))))

/** A TypeScript client also has `connect(target, { elicit })`, which returns the SDK's own connected `Client`. */
const typescript = (client, modules, options, elicitation) => {
  const connect = async (target, { elicit } = {}) => {
    const sdk = await load(...modules(target.transport))
    const connected = new sdk.Client(info, { ...options, capabilities: elicit ? { elicitation: {} } : {} })
    if (elicit) connected.setRequestHandler(elicitation(sdk), ({ params }) => elicit(params))
    await connected.connect(channel(sdk, target))
    return connected
  }
  const call = async (target, calls, answer) => {
    const connected = await connect(target, { elicit: answer && (() => answer) })
    try {
      await connected.listTools()
      const results = []
      for (const params of calls) results.push(await connected.callTool(params))
      return results
    } finally {
      await connected.close()
    }
  }
  return { ...client, connect, call }
}

const sdk1 = (release, client) =>
  typescript(
    { name: `TypeScript SDK ${release}`, transports: all, ...client },
    (transport) =>
      ["types", "client/index", `client/${transport === "http" ? "streamableHttp" : transport}`].map(
        (path) => `sdk-${release}/${path}.js`
      ),
    {},
    (sdk) => sdk.ElicitRequestSchema
  )

const sdk2 = (label, mode, client) =>
  typescript(
    { name: `TypeScript SDK 2.6, ${label}`, transports: ["stdio", "http"], elicits: true, ...client },
    () => ["@modelcontextprotocol/client", "@modelcontextprotocol/client/stdio"],
    { versionNegotiation: { mode } },
    () => "elicitation/create"
  )

const python = (release, client) => ({
  name: `Python SDK ${release}`,
  transports: all,
  ...client,
  call: async (target, calls, answer) => {
    const args = [join(import.meta.dirname, "peers/python-client.py"), JSON.stringify({ ...target, calls, answer })]
    return JSON.parse((await promisify(execFile)(interpreter(release), args, { timeout: 100_000 })).stdout)
  }
})

/** `call(target, calls, answer?)` lists the tools, makes the calls, gives `answer` to any elicitation, and closes. */
export const clients = [
  sdk1("1.0", { version: "2024-11-05", transports: ["stdio", "sse"] }),
  sdk1("1.10", { version: "2024-11-05" }),
  sdk1("1.13", { version: "2025-06-18", elicits: true }),
  sdk1("1.32", { version: "2025-11-25", elicits: true }),
  sdk2("legacy", "legacy", { version: "2025-11-25", transports: all }),
  sdk2("auto", "auto", { version: "2026-07-28" }),
  sdk2("pinned", { pin: "2026-07-28" }, { version: "2026-07-28" }),
  // Its stdio client fails on any server's first answer, as matrix.test.mjs shows.
  python("1.4.0", { version: "2024-11-05", transports: ["sse"] }),
  python("1.9.4", { version: "2025-03-26" }),
  python("1.28.1", { version: "2025-11-25", elicits: true })
]
