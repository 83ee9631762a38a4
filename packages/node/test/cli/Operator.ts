/** A bridge on HTTP, as its operator and its clients see it. */
import { writeFileSync } from "node:fs"
import { fixture, scratchFile, start } from "./Bin.ts"

export const operated = fixture("operated-server")

export const entryOf = ([, command, ...args]: Array<string>, more = {}) => ({ command, args, ...more })

export const configOf = (mcpServers: object) => {
  const file = scratchFile()
  writeFileSync(file, JSON.stringify({ mcpServers }))
  return ["--config", file]
}

export const messageOf = (method: string, params = {}, client = "host", version = "2026-07-28") => {
  const _meta = {
    "io.modelcontextprotocol/protocolVersion": version,
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": { name: client, version: "1" }
  }
  return { jsonrpc: "2.0", id: 1, method, params: { ...params, _meta } }
}

export const serving = async (command: string, ...args: Array<string>) => {
  const child = start(command, "--listen", "0", ...args)
  const url = await child.says(/(?<=Listening on )\S+(?=\n)/)
  const at = (path: string) => new URL(path, url).href
  const post = (path: string, message: object, headers = {}) =>
    fetch(at(path), {
      method: "POST",
      headers: { "content-type": "application/json", ...headers },
      body: JSON.stringify(message)
    })
  const call = (path: string, ...[method, params, client, version = "2026-07-28"]: Parameters<typeof messageOf>) =>
    post(path, messageOf(method, params, client, version), { "mcp-method": method, "mcp-protocol-version": version })
  const answer = async (...given: Parameters<typeof call>) => JSON.parse(await (await call(...given)).text())
  const initialize = (path: string, name = "old host") => {
    const params = { protocolVersion: "2025-06-18", capabilities: {}, clientInfo: { name, version: "1" } }
    return post(path, { jsonrpc: "2.0", id: 1, method: "initialize", params })
  }
  /** Each series, with its value. */
  const metrics = async () => {
    const text = await (await fetch(at("/metrics"))).text()
    return Object.fromEntries(
      [...text.matchAll(/^mcp_bridge_(.*) (\S+)$/gm)].map(([, key, value]) => [key, Number(value)])
    )
  }
  const stop = async () => {
    child.child.kill()
    return (await child.ended).stderr
  }
  return { ...child, url, at, post, call, answer, initialize, metrics, stop }
}
