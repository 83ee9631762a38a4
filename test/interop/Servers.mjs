// The released servers, ours, and how to start any of them. A transport is "stdio", "http" or "sse".
import { spawn } from "node:child_process"
import { once } from "node:events"
import { connect } from "node:net"
import { join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import { freePort } from "../FreePort.mjs"
import { bin } from "./Cli.mjs"
import { interpreter } from "./Python.mjs"

const script = (name) => join(import.meta.dirname, "peers", name)
const node = (name, ...args) => [process.execPath, script(name), ...args]
const all = ["stdio", "http", "sse"]
const ssePath = (transport) => (transport === "sse" ? "/sse" : "/mcp")

const sdk1 = (release, version, transports = all) => ({
  name: `TypeScript SDK ${release}`,
  version,
  transports,
  command: (...where) => node("sdk-v1.mjs", release, ...where)
})

const sdk2 = (eras) => ({
  name: `TypeScript SDK 2.6, ${eras}`,
  version: "2026-07-28",
  transports: ["stdio", "http"],
  command: (...where) => node("sdk-v2.mjs", eras, ...where)
})

const python = (release, version, transports = all) => ({
  name: `Python SDK ${release}`,
  version,
  transports,
  path: ssePath,
  command: (transport, ...port) => [
    interpreter(release),
    script("sdk-python.py"),
    transport === "http" ? "streamable-http" : transport,
    ...port
  ]
})

/** Each has a tool `echo`, whose argument is `text` unless `echoes` says otherwise. `version` is its newest. */
export const servers = [
  sdk1("1.0", "2024-11-05", ["stdio", "sse"]),
  sdk1("1.10", "2024-11-05"),
  sdk1("1.13", "2025-06-18"),
  sdk1("1.32", "2025-11-25"),
  sdk2("dual"),
  sdk2("modern-only"),
  {
    name: "Effect 4 McpServer",
    version: "2026-07-28",
    transports: ["stdio", "http"],
    command: (...where) => node("effect-ai.mjs", ...where)
  },
  {
    name: "server-everything 2026.8.31",
    version: "2025-11-25",
    transports: all,
    path: ssePath,
    echoes: "message",
    command: (transport, ...port) =>
      node("everything.mjs", transport === "http" ? "streamableHttp" : transport, ...port)
  },
  python("1.4.0", "2024-11-05", ["stdio", "sse"]),
  python("1.9.4", "2025-03-26"),
  python("1.28.1", "2025-11-25")
]

/** The CLI as a server: `cliServer(["demo-server"])`, or a command with a target after its options. */
export const cliServer = (words, target = []) => ({
  name: words.join(" "),
  command: (_transport, port) => [process.execPath, bin, ...words, ...(port ? ["--listen", port] : []), ...target]
})

/** Our library with the tools `version`, `content` and `greet`, on all three transports. */
export const ours = { name: "mcp-negotiate", command: (...where) => node("ours.mjs", ...where) }

const accepts = (port) =>
  new Promise((resolve) => {
    const socket = connect(port, "127.0.0.1", () => resolve(Boolean(socket.destroy())))
    socket.on("error", () => resolve(false))
  })

/** Waits until a child listens on a loopback port. If it ends first, `why` words the failure. */
export const listening = async (t, port, child, why) => {
  while (!(await accepts(port))) {
    if (child.exitCode !== null || child.signalCode !== null) throw new Error(why())
    await sleep(50, undefined, { signal: t.signal })
  }
}

/**
 * Makes a server reachable until the test `t` ends. It returns `{ transport, command | url, args }`, where `args`
 * names the server to the CLI. On stdio nothing runs yet: the client starts it.
 */
export const start = async (t, server, transport) => {
  if (transport === "stdio") {
    const command = server.command(transport)
    return { transport, command, args: ["--", ...command] }
  }
  const port = await freePort()
  const [program, ...args] = server.command(transport, String(port))
  const child = spawn(program, args, { stdio: ["ignore", "ignore", "pipe"] })
  const exited = once(child, "exit")
  let stderr = ""
  child.stderr.on("data", (text) => (stderr = (stderr + text).slice(-4000)))
  t.after(async () => {
    // SIGTERM first, so that a server with children of its own ends them.
    const last = setTimeout(() => child.kill("SIGKILL"), 5000)
    child.kill()
    await exited.finally(() => clearTimeout(last))
  })
  await listening(t, port, child, () => `${server.name} exited: ${stderr}`)
  const url = `http://127.0.0.1:${port}${server.path?.(transport) ?? "/mcp"}`
  return { transport, url, args: [url] }
}
