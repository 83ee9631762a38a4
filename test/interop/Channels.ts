// The transports of the released SDKs as ours. channel.test.mjs type-checks this file, which casts nothing.
import type { Readable, Writable } from "node:stream"
import * as Client2 from "@modelcontextprotocol/client"
import { StdioClientTransport as StdioClient2 } from "@modelcontextprotocol/client/stdio"
import * as Server2 from "@modelcontextprotocol/server"
import { StdioServerTransport as StdioServer2 } from "@modelcontextprotocol/server/stdio"
import { SSEClientTransport } from "sdk-1.32/client/sse.js"
import { StdioClientTransport } from "sdk-1.32/client/stdio.js"
import { StreamableHTTPClientTransport } from "sdk-1.32/client/streamableHttp.js"
import { WebSocketClientTransport } from "sdk-1.32/client/websocket.js"
import { InMemoryTransport } from "sdk-1.32/inMemory.js"
import { StdioServerTransport } from "sdk-1.32/server/stdio.js"
import type { Transport } from "sdk-1.32/shared/transport.js"
import { Sdk } from "../../packages/core/dist/index.js"
import { TransportContract } from "../../packages/testkit/dist/index.js"

export const releases = {
  "1.32": {
    pair: () => InMemoryTransport.createLinkedPair(),
    channel: (transport: Transport) => Sdk.channel(transport),
    contract: () => TransportContract.checkChannel(() => InMemoryTransport.createLinkedPair()),
    stdio: (command: string, ...args: Array<string>) => Sdk.channel(() => new StdioClientTransport({ command, args })),
    piped: (input: Readable, output: Writable) => Sdk.channel(new StdioServerTransport(input, output)),
    http: (url: string) => Sdk.channel(() => new StreamableHTTPClientTransport(new URL(url))),
    sse: (url: string) => Sdk.channel(async () => new SSEClientTransport(new URL(url))),
    webSocket: (url: string) => Sdk.channel(() => new WebSocketClientTransport(new URL(url)))
  },
  "2.6": {
    pair: () => Server2.InMemoryTransport.createLinkedPair(),
    channel: (transport: Client2.Transport) => Sdk.channel(transport),
    contract: () => TransportContract.checkChannel(() => Client2.InMemoryTransport.createLinkedPair()),
    stdio: (command: string, ...args: Array<string>) => Sdk.channel(() => new StdioClient2({ command, args })),
    piped: (input: Readable, output: Writable) => Sdk.channel(new StdioServer2(input, output)),
    http: (url: string) => Sdk.channel(() => new Client2.StreamableHTTPClientTransport(new URL(url))),
    sse: (url: string) => Sdk.channel(async () => new Client2.SSEClientTransport(new URL(url)))
  }
}

/** The server package of 2.6 declares a `Transport` of its own. */
export const served = (transport: Server2.Transport) => Sdk.channel(transport)

/** A transport that is written for `Sdk.channel` as a `Channel` also suits the SDKs. */
export const ours = (transport: Sdk.Channel): [Sdk.ChannelLike, Transport, Client2.Transport] => [
  transport,
  transport,
  transport
]
