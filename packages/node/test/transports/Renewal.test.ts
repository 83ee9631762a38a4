import { createServer } from "node:http"
import { connect } from "mcp-negotiate"
import { NodeWebSocketTransport } from "mcp-negotiate/node"
import { expect, test } from "vitest"
import { WebSocketServer } from "ws"
import { listen } from "./Web.ts"

const guarded = async () => {
  const server = createServer()
  const result = { resultType: "complete", supportedVersions: ["2026-07-28"], capabilities: {} }
  new WebSocketServer({
    server,
    verifyClient: ({ req }, done) => done(req.headers["x-key"] === "2", 401, "No", { "WWW-Authenticate": "Key" })
  }).on("connection", (socket) =>
    socket.on("message", (text: Buffer) =>
      socket.send(JSON.stringify({ jsonrpc: "2.0", id: JSON.parse(text.toString()).id, result }))
    )
  )
  return `ws://127.0.0.1:${await listen(server)}`
}

test("a WebSocket whose opening gets 401 is opened once more, with new headers", async () => {
  let asked = 0
  const client = await connect(
    NodeWebSocketTransport.make(await guarded(), { headers: async () => ({ "x-key": `${++asked}` }) })
  )
  await client.close()
  expect(asked).toBe(2)
})

test("a WebSocket whose opening keeps getting 401 is Unauthorized", async () => {
  const connecting = connect(NodeWebSocketTransport.make(await guarded()))
  await expect(connecting).rejects.toMatchObject({ _tag: "Unauthorized", status: 401, challenge: "Key" })
})
