import { execFile } from "node:child_process"
import { writeFileSync } from "node:fs"
import * as Tls from "node:tls"
import { promisify } from "node:util"
import { expect, it } from "vitest"
import { scratchFile } from "../cli/Bin.ts"
import { certificate } from "../transports/Certificate.ts"
import { listen } from "../transports/Web.ts"

const authority = certificate("authority.invalid")

const program = `
  import * as Effect from "effect/Effect"
  import { RedisSessionStore } from "mcp-negotiate/node"
  await Effect.runPromise(Effect.scoped(RedisSessionStore.make(process.argv[1], { timeout: "1 minute" })))`

/** Opens a store on a server that refuses the first command, and returns the names that it got and the store's log. */
const reach = async (host: string, certified: string) => {
  const names = new Set<string>()
  const SNICallback: Tls.TlsOptions["SNICallback"] = (name, proceed) => {
    names.add(name)
    proceed(null)
  }
  const server = Tls.createServer({ ...certificate(certified, authority), SNICallback }, (socket) =>
    socket.on("error", () => {}).once("data", () => socket.write("-REACHED\r\n"))
  )
  const file = scratchFile()
  writeFileSync(file, authority.cert)
  const args = ["--input-type=module", "-e", program, `rediss://${host}:${await listen(server)}`]
  const { stdout } = await promisify(execFile)(process.execPath, args, {
    env: { ...process.env, NODE_EXTRA_CA_CERTS: file }
  })
  return [[...names], /unavailable: (\w+)/.exec(stdout)?.[1]]
}

it("sends a host's name as the TLS server name", async () => {
  expect(await reach("localhost", "localhost")).toEqual([["localhost"], "REACHED"])
})

it("refuses a certificate for another name", async () => {
  expect(await reach("localhost", "other.invalid")).toEqual([["localhost"], "ERR_TLS_CERT_ALTNAME_INVALID"])
})

it.for(["127.0.0.1", "[::ffff:127.0.0.1]"])("sends no server name for the address %s", async (address) => {
  expect(await reach(address, "localhost")).toEqual([[], "ERR_TLS_CERT_ALTNAME_INVALID"])
})
