// A Redis and its standby, behind a forwarder that stands for their name.
import { createClient } from "@redis/client"
import { once } from "node:events"
import { connect, createServer } from "node:net"
import { pipeline } from "node:stream"
import { redis, until } from "./services.mjs"

const started = async (test, settings) => {
  const server = await (await redis(test, "--repl-diskless-sync-delay", "0", ...settings)).start()
  const raw = await createClient({ url: server.url, socket: { reconnectStrategy: false } })
    .on("error", () => {})
    .connect()
  return { ...server, port: new URL(server.url).port, send: (...command) => raw.sendCommand(command) }
}

export const pair = async (test, ...settings) => {
  const old = await started(test, settings)
  const next = await started(test, settings)
  await next.send("REPLICAOF", "127.0.0.1", old.port)
  await until(test, async () => (await next.send("ROLE"))[3] === "connected")

  let named = old
  const forwarder = createServer({ noDelay: true }, (near) =>
    pipeline(near, connect({ host: "127.0.0.1", port: named.port, noDelay: true }), near, () => {})
  )
  await once(forwarder.listen(0, "127.0.0.1"), "listening")
  test.after(() => forwarder.close())

  return {
    old,
    next,
    url: `redis://127.0.0.1:${forwarder.address().port}`,
    /** Makes the standby a primary, once it has all that was written. */
    promote: async () => {
      await old.send("SET", "last", "write")
      await old.send("WAIT", "1", "0")
      await next.send("REPLICAOF", "NO", "ONE")
    },
    demote: () => old.send("REPLICAOF", "127.0.0.1", next.port),
    /** As with a name, the connections that are open stay where they are. */
    rename: () => (named = next),
    /** Waits until the forwarder is asked for another connection. */
    dialled: () => once(forwarder, "connection")
  }
}
