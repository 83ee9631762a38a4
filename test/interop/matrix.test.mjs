// Every released server against our client, and every released client against our server. It makes docs/interop.md.
import assert from "node:assert/strict"
import { readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { test } from "node:test"
import { cli } from "./Cli.mjs"
import { clients } from "./Clients.mjs"
import { cliServer, ours, servers, start } from "./Servers.mjs"

const text = "marco é 世界"
const reached = new Map([...servers, ...clients].map((peer) => [peer, {}]))

for (const server of servers) {
  for (const transport of server.transports) {
    void test(`probe and call reach ${server.version} with ${server.name} over ${transport}`, async (t) => {
      const { args } = await start(t, server, transport)
      const probed = await cli("probe", ...args)
      const params = JSON.stringify({ name: "echo", arguments: { [server.echoes ?? "text"]: text } })
      const called = await cli("call", "tools/call", "--params", params, ...args)
      for (const report of [probed, called]) {
        assert.equal(report.code, 0, JSON.stringify(report))
        assert.equal(report.version, server.version)
        assert.match(report.transport, transport === "sse" ? /sse/ : new RegExp(`^${transport}$`))
      }
      assert.equal(typeof probed.serverInfo.name, "string")
      assert.ok(called.result.content[0].text.includes(text))
      reached.get(server)[transport] = called.version
    })
  }
}

for (const client of clients) {
  for (const transport of client.transports) {
    void test(`${client.name} over ${transport} gets every content type${client.elicits ? " and elicits" : ""}`, async (t) => {
      const [version, content, greeting] = await client.call(
        await start(t, ours, transport),
        ["version", "content", ...(client.elicits ? ["greet"] : [])].map((name) => ({ name, arguments: {} })),
        client.elicits && { action: "accept", content: { name: text } }
      )
      assert.equal(version.content[0].text, client.version)
      for (const part of ["plain text", "aW1hZ2U=", "YXVkaW8=", "linked.txt", "embedded text", "structured value"]) {
        assert.ok(JSON.stringify(content).includes(part), `${part} is missing from ${JSON.stringify(content)}`)
      }
      assert.equal(greeting?.content[0].text, client.elicits && `Hello, ${text}`)
      Object.assign(reached.get(client), { [transport]: version.content[0].text, elicitation: greeting && "yes" })
    })

    if (transport === "sse") continue
    void test(`${client.name} over ${transport} calls demo-server`, async (t) => {
      const results = await client.call(await start(t, cliServer(["demo-server"]), transport), [
        { name: "echo", arguments: { text } },
        { name: "get_forecast", arguments: { city: "Oslo", days: 2 } }
      ])
      assert.deepEqual(
        results.map(({ content }) => content[0].text),
        [text, "Oslo: sunny for 2 days"]
      )
    })
  }
}

void test("the stdio client of Python SDK 1.4.0 is left out because it fails even on its own server", async (t) => {
  const [client, server] = [clients, servers].map((peers) => peers.find(({ name }) => name === "Python SDK 1.4.0"))
  await assert.rejects(client.call(await start(t, server, "stdio"), []), /has no attribute 'message'/)
})

const table = (title, peers, columns) =>
  [
    [title, ...Object.values(columns)],
    ["---", ...Object.keys(columns).fill("---")],
    ...peers.map((peer) => [peer.name, ...Object.keys(columns).map((column) => reached.get(peer)[column] ?? "-")])
  ]
    .map((cells) => `| ${cells.join(" | ")} |\n`)
    .join("")

void test("docs/interop.md holds the tables of this run", () => {
  const missing = [...reached].filter(([peer, cells]) => peer.transports.some((transport) => !cells[transport]))
  assert.equal(missing.length, 0, "The tables need a whole run in which every test passed.")
  const path = join(import.meta.dirname, "../../docs/interop.md")
  const transports = { stdio: "stdio", http: "Streamable HTTP", sse: "HTTP+SSE" }
  const tables = {
    servers: table("Server", servers, transports),
    clients: table("Client", clients, { ...transports, elicitation: "Elicitation" })
  }
  const page = readFileSync(path, "utf8")
  const fresh = Object.entries(tables).reduce((text, [name, rows]) => {
    const section = new RegExp(`(<!-- generated: ${name} -->\n)[^]*?(<!-- end -->)`)
    assert.match(text, section)
    return text.replace(section, `$1${rows}$2`)
  }, page)
  if (process.env.INTEROP_UPDATE) writeFileSync(path, fresh)
  else assert.equal(page, fresh, "docs/interop.md is stale. Run: INTEROP_UPDATE=1 npm run test:interop")
})
