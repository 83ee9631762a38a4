// The released TypeScript SDKs as subjects of the testkit. laws.test.mjs type-checks this file, which casts no channel.
import * as Client2 from "@modelcontextprotocol/client"
import * as Server2 from "@modelcontextprotocol/server"
import { serveStdio } from "@modelcontextprotocol/server/stdio"
import { Client } from "sdk-1.32/client/index.js"
import { SSEClientTransport } from "sdk-1.32/client/sse.js"
import { StreamableHTTPClientTransport } from "sdk-1.32/client/streamableHttp.js"
import { McpServer } from "sdk-1.32/server/mcp.js"
import { WebStandardStreamableHTTPServerTransport } from "sdk-1.32/server/webStandardStreamableHttp.js"
import * as z from "zod"
import { Adapter } from "../../packages/testkit/dist/index.js"

const info = { name: "interop", version: "1" }
const echo = (text: string) => ({ name: "echo", arguments: { text } })

export const client1 = (http: "streamable" | "sse" = "streamable") =>
  Adapter.client(async (access, { timeoutMs: timeout }) => {
    const client = new Client(info)
    const Http = http === "sse" ? SSEClientTransport : StreamableHTTPClientTransport
    await client.connect(access.link === "stream" ? access.open() : new Http(access.url, { fetch: access.fetch }), {
      timeout
    })
    return { call: (text) => client.callTool(echo(text), undefined, { timeout }), close: () => client.close() }
  })

/**
 * On its own stdio transport, which it knows by `_dispose` and `_serverParams`, SDK 2.6 probes a second copy of the
 * server. On a plain channel it probes in place, and would be blamed for servers that a probe upsets.
 */
class Respawning implements Client2.Transport {
  readonly pid = null
  readonly stderr = null
  readonly _serverParams: { readonly command: string; readonly open: () => Adapter.Channel }
  readonly #channel: Client2.Transport
  onmessage: Client2.Transport["onmessage"]
  onclose: Client2.Transport["onclose"]

  constructor(params: Respawning["_serverParams"]) {
    this._serverParams = params
    this.#channel = params.open()
    this.#channel.onmessage = (message) => this.onmessage?.(message)
    this.#channel.onclose = () => this.onclose?.()
  }
  start() {
    return this.#channel.start()
  }
  send(message: Client2.JSONRPCMessage) {
    return this.#channel.send(message)
  }
  close() {
    return this.#channel.close()
  }
  _dispose() {
    return this.close()
  }
}

export const client2 = (probes: "a second copy" | "in place" = "a second copy") =>
  Adapter.client(async (access, { probeTimeoutMs, timeoutMs: timeout }) => {
    const probe = { timeoutMs: access.link === "stream" ? probeTimeoutMs : timeout }
    const client = new Client2.Client(info, { versionNegotiation: { mode: "auto", probe } })
    await client.connect(
      access.link === "stream"
        ? probes === "in place"
          ? access.open()
          : new Respawning({ command: "simulated", open: access.open })
        : new Client2.StreamableHTTPClientTransport(access.url, { fetch: access.fetch }),
      { timeout }
    )
    return { call: (text) => client.callTool(echo(text), { timeout }), close: () => client.close() }
  })

const inputSchema = z.object({ text: z.string() })
const tool =
  (onRun: (text: string) => void) =>
  ({ text }: { text: string }) => {
    onRun(text)
    return { content: [{ type: "text" as const, text }] }
  }

export const server1 = () =>
  Adapter.server((onRun) => {
    const build = () => {
      const server = new McpServer(info)
      server.registerTool("echo", { inputSchema }, tool(onRun))
      return server
    }
    const sessions = new Map<string, WebStandardStreamableHTTPServerTransport>()
    return {
      connect: (channel) => build().connect(channel),
      fetch: async (request) => {
        const id = request.headers.get("mcp-session-id")
        if (id !== null) return sessions.get(id)?.handleRequest(request) ?? new Response(null, { status: 404 })
        const transport: WebStandardStreamableHTTPServerTransport = new WebStandardStreamableHTTPServerTransport({
          sessionIdGenerator: () => crypto.randomUUID(),
          onsessioninitialized: (minted) => void sessions.set(minted, transport)
        })
        await build().connect(transport)
        return transport.handleRequest(request)
      }
    }
  })

export const server2 = () =>
  Adapter.server((onRun) => {
    const build = () => {
      const server = new Server2.McpServer(info)
      server.registerTool("echo", { inputSchema }, tool(onRun))
      return server
    }
    const handler = Server2.createMcpHandler(build)
    return { connect: (transport) => serveStdio(build, { transport }), fetch: (request) => handler.fetch(request) }
  })
