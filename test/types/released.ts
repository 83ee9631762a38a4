// What programs written against the first release do with the types. It is compiled and never run.
import * as Effect from "effect/Effect"
import { Client, type LimitExceeded, Mcp, type Server } from "mcp-negotiate"

const client = await Mcp.connect("")
const result = await client.request("tools/list", { filter: "mine" })
console.log(result.tools as Array<{ name: string }>)
console.log(result.anything as number)
const spy: typeof client.request = (method, params) => client.request(method, { name: params?.name })

const { verdict, discover, notify, notifications, listen, close } = client
;({
  verdict,
  discover,
  request: spy,
  notify,
  notifications,
  listen,
  close,
  [Symbol.asyncDispose]: close
}) satisfies Mcp.Client

Effect.map(Client.make(), ({ verdict, discover, request, notify, notifications, listen }): Client.Client => ({
  verdict,
  discover,
  request,
  notify,
  notifications,
  listen
}))

const server = Mcp.server({
  info: { name: "untyped", version: "1" },
  handlers: { "tools/call": (params) => ({ echo: params.anything }) }
})
const { fetch, serve, publish } = server
;({ fetch, listen: server.listen, serve, publish, close, [Symbol.asyncDispose]: close }) satisfies Mcp.Server

const peer = {
  era: "modern",
  version: "2026-07-28",
  capabilities: {},
  clientInfo: undefined,
  caller: undefined,
  session: undefined
} satisfies Server.Peer
declare const methods: Pick<Mcp.Context, "signal" | "progress" | "log" | "notify" | "require" | "ask" | "once">
;({ ...peer, ...methods, method: "tools/call", extensions: {}, logLevel: undefined }) satisfies Mcp.Context
;({
  messageBytes: 0,
  nesting: 0,
  inFlight: 0,
  sessions: 0,
  sessionIdleMs: 0,
  sessionBytes: 0,
  inputRounds: 0,
  backlog: 0
}) satisfies Record<LimitExceeded["limit"], number>
