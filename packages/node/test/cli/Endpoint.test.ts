import { once } from "node:events"
import { get } from "node:http"
import { describe, expect, it } from "vitest"
import * as Arguments from "../../src/cli/Arguments.ts"
import * as Endpoint from "../../src/cli/Endpoint.ts"
import * as Listen from "../../src/cli/Listen.ts"
import { messageOf, operated, serving } from "./Operator.ts"

const parse = (...argv: Array<string>) => {
  const args = Arguments.parse(argv, { usage: "", flags: Listen.flags })
  return { ...Listen.parse(args), limits: Endpoint.limitsOf(args) }
}

const loopback = ["127.0.0.1", "localhost", "127.0.0.1", "[::1]"]

it.each([
  [["--path", " tools "], { path: "/tools" }],
  [["--path", "/my tools/é"], { path: "/my%20tools/%C3%A9" }],
  [
    ["--cors", "HTTPS://App.Example:443/page", "--cors", "http://a:1, vscode-webview://b"],
    { cors: ["https://app.example", "http://a:1", "vscode-webview://b"] }
  ],
  [["--cors", "*"], { cors: "any" }],
  [
    ["--allowed-host", "https://MCP.example:8443/mcp", "--allowed-host", "fd00::1,bücher.example:80"],
    { allowedHosts: ["mcp.example", "[fd00::1]", "xn--bcher-kva.example", ...loopback] }
  ],
  [["--allowed-host", "*"], { allowedHosts: "any" }],
  [["--limit", "message-bytes = 1_000", "--limit", "MEMORYBYTES=5"], { limits: { messageBytes: 1000, memoryBytes: 5 } }]
])("reads %j", (argv, expected) => expect(parse("--listen", "0", ...argv)).toMatchObject(expected))

it.each([
  [["--path", "C:/Program Files/Git/tools"], "a path such as /mcp"],
  [["--path", "metrics/"], "is taken"],
  [["--cors", "app.example"], "one whole origin"],
  [["--cors", "localhost:3000"], "one whole origin"],
  [["--cors", "https://*.example"], "one whole origin"],
  [["--allowed-host", "*.example"], "one whole name"],
  [["--limit", "size=1"], "none of messageBytes"],
  [["--limit", "messageBytes"], "whole number of bytes"],
  [["--limit", "messageBytes=16MB"], "whole number of bytes"],
  [["--limit", "sessions=1.000"], "whole number above zero"],
  [["--limit", "sessionIdleMs=0"], "whole number of milliseconds"],
  [["--limit", "nesting=1", "--limit", "nesting=2"], "given twice"]
])("refuses %j", (argv, message) => expect(() => parse("--listen", "0", ...argv)).toThrow(message))

it("takes limits on stdio, and no option of HTTP", () => {
  expect(parse("--limit", "inFlight=2")).toEqual({ limits: { inFlight: 2 } })
  expect(() => parse("--sse")).toThrow("--sse needs --listen")
})

describe.each([
  ["bridge", operated],
  ["demo-server", []]
])("%s", (command, target) => {
  it("listens as its options say", async () => {
    const options =
      "--path /tools --cors https://app.example --allowed-host mcp.example --sse --stateless --limit messageBytes=2000"
    const { url, call, post, initialize } = await serving(command, ...options.split(" "), ...target)
    const streamUnder = async (host: string) => {
      const [response] = await once(get(url, { headers: { host } }), "response")
      return [response.statusCode, String((await once(response, "data"))[0]), response.destroy()].slice(0, 2)
    }
    expect([(await call("/tools", "tools/list")).status, (await call("/mcp", "tools/list")).status]).toEqual([200, 404])
    expect((await call("/tools", "tools/list", { text: "x".repeat(2000) })).status).toBe(413)
    const invited = await post("/tools", messageOf("x"), { origin: "https://app.example" })
    expect(invited.headers.get("access-control-allow-origin")).toBe("https://app.example")
    const opened = await initialize("/tools")
    expect([opened.status, opened.headers.has("mcp-session-id")]).toEqual([200, false])
    expect(await streamUnder("mcp.example")).toEqual([200, expect.stringContaining("/tools?sessionId=")])
    expect((await streamUnder("other.example"))[0]).toBe(403)
  })
})
