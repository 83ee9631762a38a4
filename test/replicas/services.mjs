// Redis, nginx and replicas as child processes on loopback. Each ends with the test that started it.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { connect } from "node:net"
import { tmpdir } from "node:os"
import { delimiter, join } from "node:path"
import { createInterface } from "node:readline"
import { PassThrough } from "node:stream"
import { setTimeout } from "node:timers/promises"
import { freePort } from "../FreePort.mjs"

/** Tries until `attempt` gives something truthy, for what has no event to wait on. The test's timeout bounds it. */
export const until = async (test, attempt) => {
  for (;;) {
    const value = await attempt().catch(() => undefined)
    if (value) return value
    await setTimeout(25, undefined, { signal: test.signal })
  }
}

const start = (test, command, args) => {
  // Debian keeps nginx out of an ordinary user's PATH.
  const env = { ...process.env, PATH: `${process.env.PATH}${delimiter}/usr/sbin` }
  const child = spawn(command, args, { env })
  const output = new PassThrough()
  for (const stream of [child.stdout, child.stderr]) stream.pipe(output, { end: false })
  child.stderr.on("data", (chunk) => process.stderr.write(chunk))
  child.on("close", () => output.end())
  const exited = once(child, "exit")
  const lines = createInterface(output)[Symbol.asyncIterator]()
  const stop = (signal = "SIGKILL") => {
    child.kill(signal)
    return exited
  }
  test.after(() => stop())
  /** Waits for the next line that matches. */
  const says = async (pattern) => {
    for (let line = await lines.next(); !line.done; line = await lines.next()) {
      const match = pattern.exec(line.value)
      if (match) return match
    }
    throw new Error(`${command} ended before it printed ${pattern}.`)
  }
  return { child, exited, stop, says }
}

const folder = (test) => {
  const path = mkdtempSync(join(tmpdir(), "replicas-"))
  test.after(() => rmSync(path, { recursive: true, force: true }))
  return path
}

/** A Redis that is not running yet. It keeps its data from one start to the next. */
export const redis = async (test, ...settings) => {
  const port = await freePort()
  const args = ["--bind", "127.0.0.1", "--port", String(port), "--dir", folder(test), ...settings]
  const self = {
    url: `redis://127.0.0.1:${port}`,
    start: async () => {
      Object.assign(self, start(test, "redis-server", [...args, "--save", "", "--appendonly", "yes"]))
      await self.says(/Ready to accept connections/)
      return self
    }
  }
  return self
}

export const replica = async (test, name, redisUrl) => {
  const started = start(test, process.execPath, [join(import.meta.dirname, "replica.mjs"), name, redisUrl])
  const [, port] = await started.says(/^port (\d+)$/)
  return { ...started, name, port, url: `http://127.0.0.1:${port}/mcp` }
}

/** Round robin over the replicas, with no stickiness. */
export const nginx = async (test, replicas) => {
  const [port, prefix] = [await freePort(), folder(test)]
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((use) => `${use}_temp_path ${use};`)
  writeFileSync(
    join(prefix, "nginx.conf"),
    `daemon off; master_process off; pid nginx.pid; error_log stderr crit; events {}
    http {
      access_log off; ${temporary.join(" ")}
      upstream mcp { ${replicas.map((one) => `server 127.0.0.1:${one.port};`).join(" ")} }
      server {
        listen 127.0.0.1:${port};
        location /mcp { proxy_pass http://mcp; proxy_http_version 1.1; proxy_set_header Host $host; }
      }
    }`
  )
  start(test, "nginx", ["-p", prefix, "-c", "nginx.conf", "-e", "stderr"])
  await until(test, async () => {
    const socket = connect(port, "127.0.0.1")
    await once(socket, "connect")
    return socket.destroy()
  })
  return `http://127.0.0.1:${port}/mcp`
}
