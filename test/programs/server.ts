import express from "express"
import { Mcp, RpcError } from "mcp-negotiate"
import { HttpListener } from "mcp-negotiate/node"

const users = new Map([["Bearer secret", { name: "Ada" }]])
const greets = { properties: { greeting: { type: "string" } }, required: ["greeting"] }
const server = Mcp.server({
  info: { name: "greeter", version: "1.0.0" },
  http: { authorize: ({ authorization = "" }) => users.get(authorization) },
  handlers: Mcp.handlers({
    "tools/list": () => ({
      tools: [{ name: "greet", description: "Greets the caller", inputSchema: { type: "object", ...greets } }]
    }),
    "tools/call": ({ name, arguments: { greeting } = {} }, { caller }) => {
      if (name !== "greet" || typeof greeting !== "string") throw new RpcError({ code: -32602, message: "Bad call." })
      return { content: [{ type: "text", text: `${greeting}, ${caller}` }] }
    }
  })
})
express()
  .all("/mcp", HttpListener.mount(server))
  .listen(Number(process.argv[2]), "127.0.0.1", () => console.log("Listening."))
