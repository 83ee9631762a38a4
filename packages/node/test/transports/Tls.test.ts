import { execFile } from "node:child_process"
import { writeFileSync } from "node:fs"
import { promisify } from "node:util"
import { expect, it } from "vitest"
import { fixture, scratchFile } from "../cli/Bin.ts"
import { certificate } from "./Certificate.ts"
import { proxyTo, proxyVariables, serve } from "./Web.ts"

const authority = certificate("authority.invalid")
const stranger = certificate("stranger.invalid")

const reach = async (variables: Record<string, string>, ...urls: Array<string>) => {
  const file = scratchFile()
  writeFileSync(file, authority.cert)
  const unset = Object.fromEntries(proxyVariables.map((name) => [name, undefined]))
  const env = { ...process.env, ...unset, ...variables, NODE_EXTRA_CA_CERTS: file }
  const { stdout } = await promisify(execFile)(process.execPath, fixture("remote-client", ...urls).slice(2), { env })
  return stdout.trim().split("\n")
}

it.each(["http", "https"])("an %s proxy tunnels TLS, and a tunnel is used again", async (scheme) => {
  const server = await serve(undefined, certificate("mcp.invalid", authority))
  const proxy = await proxyTo(server.port, scheme === "https" ? certificate("localhost", authority) : undefined)
  const variables = { HTTPS_PROXY: `${scheme}://localhost:${proxy.port}` }
  expect(await reach(variables, "https://mcp.invalid/", "wss://mcp.invalid/")).toEqual(["200", "open"])
  expect([server.seen.length, proxy.seen.length]).toEqual([4, 3])
})

it("a tunnel that the server has closed is replaced, and no request is sent twice", async () => {
  const server = await serve(
    (_, response) => response.setHeader("connection", "close").end(),
    certificate("mcp.invalid", authority)
  )
  const proxy = await proxyTo(server.port)
  expect(await reach({ HTTPS_PROXY: proxy.address }, "https://mcp.invalid/")).toEqual(["200"])
  expect([server.seen.length, proxy.seen.length]).toEqual([2, 2])
})

it.each([
  ["is self-signed", (host: string) => certificate(host)],
  ["has an unknown issuer", (host: string) => certificate(host, stranger)],
  ["has expired", (host: string) => certificate(host, authority, 2001)],
  ["is for another host name", () => certificate("other.invalid", authority)]
])("an error says that a certificate %s, directly and through a proxy", async (cause, issue) => {
  const [near, far] = [await serve(undefined, issue("localhost")), await serve(undefined, issue("mcp.invalid"))]
  const proxy = await proxyTo(far.port)
  const urls = [`localhost:${near.port}`, "mcp.invalid"].flatMap((host) => [`https://${host}`, `wss://${host}`])
  const said = expect.stringMatching(`^unreachable: .*the certificate ${cause}.*NODE_EXTRA_CA_CERTS`)
  expect(await reach({ HTTPS_PROXY: proxy.address }, ...urls)).toEqual([said, said, said, said])
})

it("a proxy's own bad certificate is told from the server's", async () => {
  const proxy = await proxyTo((await serve()).port, certificate("localhost"))
  const value = `https://localhost:${proxy.port}`
  const said = expect.stringMatching(`^unreachable: .*the proxy ${value} .* could not be used: .* self-signed`)
  const lines = await reach({ HTTP_PROXY: value, HTTPS_PROXY: value }, "http://mcp.invalid", "https://mcp.invalid")
  expect(lines).toEqual([said, said])
})
