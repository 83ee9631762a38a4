/** Our client logs in to our server, with nothing but the server's URL to go by. */
import * as Effect from "effect/Effect"
import express from "express"
import { Mcp } from "mcp-negotiate"
import { HttpListener, OAuth } from "mcp-negotiate/node"
import { createServer } from "node:http"
import { describe, expect, it, onTestFinished } from "vitest"
import { scratchFile } from "../cli/Bin.ts"
import { listen } from "../transports/Web.ts"
import { authority } from "./Scene.ts"

const hosts = {
  listening: async (server: Mcp.Server) => (await server.listen(HttpListener)).url,
  "mounted under a prefix": async (server: Mcp.Server) => {
    const mcp = HttpListener.mount(server)
    const app = express()
      .use("/.well-known/oauth-protected-resource", mcp)
      .use("/v1", express.Router().all("/tools", mcp))
    return `http://127.0.0.1:${await listen(createServer(app))}/v1/tools`
  }
}

describe.each(Object.entries(hosts))("a server that is %s", (_, host) => {
  it.for(["when challenged", "ahead of any call"])("is logged in to %s", async (when) => {
    const auth = await authority()
    const server = Mcp.server({
      info: { name: "own", version: "1.0.0" },
      handlers: { who: (_, { claims }) => ({ resource: claims?.resource, scope: claims?.scope }) },
      http: {
        resourceMetadata: { authorization_servers: [auth.issuer], scopes_supported: ["read"] },
        authorize: ({ authorization = "" }) => {
          const claims = auth.access.get(authorization.slice("Bearer ".length))
          return claims && { name: "ada", claims }
        }
      }
    })
    onTestFinished(() => server.close())
    const url = await host(server)
    const [store, login] = [OAuth.fileStore(scratchFile()), { open: (to: URL) => fetch(to) }]
    if (when !== "when challenged") await Effect.runPromise(OAuth.login(url, { store, login }))
    await using client = await Mcp.connect(OAuth.make(url, when === "when challenged" ? { store, login } : { store }))
    expect(await client.request("who")).toMatchObject({ resource: url, scope: "read" })
  })
})
