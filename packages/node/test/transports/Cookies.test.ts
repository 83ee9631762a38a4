import * as Effect from "effect/Effect"
import { connect } from "mcp-negotiate"
import { NodeHttpTransport } from "mcp-negotiate/node"
import type { ServerResponse } from "node:http"
import { json } from "node:stream/consumers"
import { expect, it } from "vitest"
import { post, run, serve } from "./Web.ts"

/** The `Cookie` header after each reply's `Set-Cookie` lines. `given` is the user's own header on each request. */
const after = async (replies: Array<Array<string>>, given: Array<string> = []) => {
  const { url, seen } = await serve((_, response) =>
    response.setHeader("set-cookie", replies[seen.length - 1] ?? []).end()
  )
  const transport = NodeHttpTransport.make(url)
  await run(
    Effect.forEach([...replies, []], (_, index) => post(transport, given[index] ? { cookie: given[index] } : {}))
  )
  return seen.slice(1).map(({ headers }) => headers.cookie)
}

it("several cookies are kept, replaced and deleted", async () => {
  expect(
    await after([
      ["a=1; Expires=Wed, 01 Jan 2999 00:00:00 GMT", "b=x, y=z; HttpOnly"],
      ["a=2"],
      ["a=; Max-Age=0"],
      ["b=; Expires=Thu, 01 Jan 1970 00:00:00 GMT"]
    ])
  ).toEqual(["a=1; b=x, y=z", "a=2; b=x, y=z", "b=x, y=z", undefined])
})

it("a cookie that is malformed, or for another place, is not sent", async () => {
  expect(await after([["", "nonsense", "a=1; Path=/other", "b=1; Domain=other.invalid", "c=1"]])).toEqual(["c=1"])
})

it("the user's cookies go too, and the newer of two with one name wins", async () => {
  const given = ["me=1; id=old", "me=1; id=old", "me=1; id=old", "me=1; id=renewed"]
  expect(await after([["a=1"], ["id=new"], []], given)).toEqual([
    "me=1; id=old; a=1",
    "me=1; a=1; id=new",
    "me=1; id=renewed; a=1"
  ])
})

it("only the newest 50 are kept", async () => {
  const cookies = Array.from({ length: 60 }, (_, index) => `c${index}=1`)
  expect(await after([cookies])).toEqual([cookies.slice(10).join("; ")])
})

it("a cookie that comes with a redirect goes to its target", async () => {
  const { url, seen } = await serve((request, response) =>
    response.writeHead(request.url === "/mcp" ? 307 : 200, { location: "/next", "set-cookie": "a=1" }).end()
  )
  await run(post(NodeHttpTransport.make(url)))
  expect(seen.map(({ headers }) => headers.cookie)).toEqual([undefined, "a=1"])
})

it.each(["http", "sse"])("clients that share a transport each stay with their own replica, on %s", async (kind) => {
  const streams = new Map<string | undefined, ServerResponse>()
  let replicas = 0
  const { url } = await serve(async (request, response) => {
    const assign = () => {
      const route = `route=${++replicas}`
      streams.set(route, response.setHeader("set-cookie", route))
    }
    if (kind === "sse" && request.method === "GET") {
      assign()
      return response.writeHead(200, { "content-type": "text/event-stream" }).write("event: endpoint\ndata: /post\n\n")
    }
    if (request.method !== "POST" || (kind === "sse" && request.url === "/mcp")) return response.writeHead(405).end()
    const { id, method } = (await json(request)) as { id?: number; method: string }
    const { cookie } = request.headers
    if (id === undefined) return response.writeHead(202).end()
    const result = { protocolVersion: "2024-11-05", capabilities: {}, serverInfo: { name: "a", version: "1" }, cookie }
    const text = JSON.stringify({ jsonrpc: "2.0", id, result })
    if (kind === "sse") streams.get(cookie)?.write(`data: ${text}\n\n`)
    else if (method === "initialize") assign()
    return response.end(text)
  })
  const transport = NodeHttpTransport.make(url)
  const clients = [await connect(transport, { mode: "legacy" }), await connect(transport, { mode: "legacy" })]
  const results = await Promise.all(clients.map((client) => client.request("tools/list")))
  await Promise.all(clients.map((client) => client.close()))
  expect(results).toMatchObject([{ cookie: "route=1" }, { cookie: "route=2" }])
})
