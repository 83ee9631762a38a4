// The processes that are put under load, each with a heap of 256 MB. A server behind a bridge has all that it wants.
import { spawn } from "node:child_process"
import { connect } from "node:net"
import { join } from "node:path"
import * as HttpClient from "./HttpClient.mjs"
import * as StreamClient from "./StreamClient.mjs"
import * as Usage from "./Usage.mjs"
import * as Witness from "./Witness.mjs"

export const subjects = [
  { name: "the server on HTTP", front: "http" },
  { name: "the server on stdio", front: "stdio" },
  { name: "the bridge from HTTP to stdio", front: "http", behind: "stdio" },
  { name: "the bridge from HTTP to HTTP", front: "http", behind: "http" },
  { name: "the bridge from stdio to stdio", front: "stdio", behind: "stdio" },
  { name: "the bridge from stdio to HTTP", front: "stdio", behind: "http" },
  { name: "the server on a socket", front: "socket" }
]

const cli = join(import.meta.dirname, "../../packages/node/dist/bin.js")
const capped = "--max-old-space-size=256"
const ample = "--max-old-space-size=8192"
const bridgeToken = "the-token-of-the-bridge"

const children = new Set()
process.on("exit", () => children.forEach((child) => child.kill("SIGKILL")))
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => process.exit(1))

const launch = (args, env) => {
  const child = spawn(process.execPath, args, { env: { ...process.env, ...env } })
  children.add(child)
  let log = ""
  const listening = new Promise((resolve) =>
    child.stderr.on("data", (chunk) => {
      log = log.slice(-20_000) + chunk
      const url = /Listening on (\S+)\n/.exec(log)?.[1]
      if (url !== undefined) resolve(url)
    })
  )
  const died = new Promise((_, reject) =>
    child.once("exit", (code, signal) => {
      children.delete(child)
      reject(new Error(`The process died (${signal ?? code}): ${/FATAL ERROR.*/.exec(log)?.[0] ?? log.slice(-500)}`))
    })
  )
  died.catch(() => {})
  return { child, died, url: () => Promise.race([listening, died]) }
}

/** With a `mode`, a bridge speaks that era to its server. */
export const start = async ({ front, behind }, mode = "auto") => {
  const witness = await Witness.make()
  const server = (heap, transport) => [heap, join(import.meta.dirname, "server.mjs"), transport, String(witness.port)]
  const remote = behind === "http" ? launch(server(ample, "http")) : undefined
  const bridge = async () => {
    const listen = front === "http" ? ["--listen", "0"] : []
    const target = remote
      ? ["--header", "Authorization: Bearer bridge", await remote.url()]
      : ["--", process.execPath, ...server(ample, "stdio")]
    return launch([capped, cli, "bridge", "--mode", mode, ...listen, ...target], { MCP_NEGOTIATE_TOKEN: bridgeToken })
  }
  const { child, died, url: listening } = behind === undefined ? launch(server(capped, front)) : await bridge()
  const url = front === "stdio" ? undefined : new URL(await listening())
  const host = front === "stdio" ? { ...StreamClient.make(child.stdout, child.stdin), leave: () => {} } : undefined

  const dial = (number) => connect({ host: url.hostname, port: Number(url.port), localAddress: `127.0.0.${number}` })

  /** Clients with different numbers have different addresses and callers. On stdio there is only the one. */
  const client = (number) => {
    if (front === "stdio") return host
    if (front === "http") return HttpClient.make(url, `127.0.0.${number}`, behind ? bridgeToken : `client-${number}`)
    const socket = dial(number)
    return StreamClient.make(socket, socket)
  }

  return {
    front,
    behind,
    witness,
    died,
    dial,
    client,
    peak: () => Usage.peak(child.pid),
    atRest: () => Usage.atRest([...new Set([child.pid, ...witness.pids()])]),
    stop: async () => {
      child.kill("SIGKILL")
      remote?.child.kill("SIGKILL")
      witness.close()
      await died.catch(() => {})
    }
  }
}
