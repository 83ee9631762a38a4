// A modern server that answers every request with that request's text, its arguments and its environment.
// With WITNESS set it connects to that port, and outlasts the end of its stdin until the connection closes.
import { connect } from "node:net"
import { createInterface } from "node:readline"

const { env, argv } = process
if (env.WITNESS) connect(Number(env.WITNESS), "127.0.0.1").on("error", () => {})
if (env.LEAK) {
  console.error(`The key ${env[env.LEAK]} is no good.`)
  process.exit(1)
}

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method } = JSON.parse(line)
  const seen = method === "server/discover" ? {} : { line, args: argv.slice(2), env: { ...env } }
  const result = { resultType: "complete", supportedVersions: ["2026-07-28"], capabilities: {}, ...seen }
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result }))
}
