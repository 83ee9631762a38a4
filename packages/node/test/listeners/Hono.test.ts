/** In a file of its own, because Hono's adapter replaces the global `Request` and `Response`. */
import { getRequestListener } from "@hono/node-server"
import { Hono } from "hono"
import { Mcp } from "mcp-negotiate"
import { createServer } from "node:http"
import { expect, it } from "vitest"
import { listen } from "../transports/Web.ts"

it.for(["modern", "legacy"] as const)("Hono on Node serves a %s client replies of any length in turn", async (mode) => {
  await using server = Mcp.server({
    info: { name: "hono", version: "1.0.0" },
    handlers: { echo: ({ said }) => ({ said }) },
    http: { path: "any", resourceMetadata: { authorization_servers: ["https://issuer.test"] } }
  })
  const app = new Hono()
  for (const path of ["/teams/:team", "/.well-known/oauth-protected-resource/*"])
    app.all(path, (context) => server.fetch(context.req.raw))
  const origin = `http://127.0.0.1:${await listen(createServer(getRequestListener(app.fetch)))}`
  await using client = await Mcp.connect(`${origin}/teams/red`, { mode })
  for (const said of ["", "x".repeat(1000), "x".repeat(200_000), "é"])
    expect(await client.request("echo", { said })).toMatchObject({ said })
  const metadata = await fetch(`${origin}/.well-known/oauth-protected-resource/teams/red`)
  expect((await metadata.json()).resource).toBe(`${origin}/teams/red`)
})
