import { Acceptance, Revision } from "mcp-negotiate/machines"
import { describe, expect, test } from "vitest"

const modern = "2026-07-28"
const meta = (version, rest = { "io.modelcontextprotocol/clientCapabilities": {} }) => ({
  _meta: { "io.modelcontextprotocol/protocolVersion": version, ...rest }
})
const request = (method, params) => ({ jsonrpc: "2.0", id: 1, method, params })
const mirrored = (version, method, name) => ({
  "mcp-protocol-version": version,
  "mcp-method": method,
  "mcp-name": name
})
const judge = (era, message, headers) => Acceptance.step(Acceptance.configure({ era }), message, headers).command

describe("a modern request", () => {
  const call = request("tools/call", { name: "météo", ...meta(modern) })
  const encoded = "=?base64?bcOpdMOpbw==?="

  test("is served when its headers mirror its body, with the name in Base64", () => {
    expect(judge("dual", call, mirrored(modern, "tools/call", encoded))).toMatchObject({
      _tag: "Modern",
      revision: { version: modern }
    })
  })

  test.each([
    ["no version header", mirrored(undefined, "tools/call", encoded), "MCP-Protocol-Version header is missing"],
    ["another version", mirrored("2025-11-25", "tools/call", encoded), '"2025-11-25", but the body has "2026-07-28"'],
    ["no method header", mirrored(modern, undefined, encoded), "Mcp-Method header is missing"],
    ["a method in another case", mirrored(modern, "Tools/Call", encoded), "Mcp-Method"],
    ["no name header", mirrored(modern, "tools/call"), "Mcp-Name header is missing"],
    ["a name that is not ASCII", mirrored(modern, "tools/call", "météo"), "illegal characters"],
    ["broken Base64", mirrored(modern, "tools/call", "=?base64?!?="), "broken Base64"]
  ])("gets 400 and -32020 with %s", (_, headers, cause) => {
    expect(judge("dual", call, headers)).toMatchObject({
      status: 400,
      error: { code: -32020, message: expect.stringContaining(cause) }
    })
  })

  test.each([
    ["2027-01-15", "unsupported", "Unsupported"],
    ["2025-11-25", "unsupported", "through initialize"],
    ["foobar", "malformed", "Malformed"],
    ["2026-02-30", "malformed", "Malformed"],
    ["2026-13-01", "malformed", "Malformed"],
    ["", "malformed", "Malformed"]
  ])("at version %j gets -32022 as %s, with our modern versions", (requested, reason, words) => {
    expect(judge("dual", request("server/discover", meta(requested)))).toEqual({
      _tag: "Refuse",
      status: 400,
      error: { code: -32022, message: expect.stringContaining(words), data: { supported: [modern], requested, reason } }
    })
  })

  test.each([
    [modern, ["2027-01-15", "2025-11-25"], ["2027-01-15", "2025-11-25"]],
    ["2027-01-15", ["2027-06-30", "2025-11-25"], ["2027-06-30", "2025-11-25"]],
    [modern, ["2027-01-15"], ["2027-01-15"]],
    ["2027-01-15", ["2027-06-30", modern, "2025-11-25"], ["2027-06-30", modern]],
    ["2099-01-01", ["2027-01-15", "2025-11-25"], ["2027-01-15"]],
    ["2025-11-25", ["2027-01-15", "2025-11-25"], ["2027-01-15"]],
    ["1999-01-01", ["2027-01-15", "2025-11-25"], ["2027-01-15"]],
    ["v999.0.0", ["2027-01-15", "2025-11-25"], ["2027-01-15"]]
  ])("at %s, to a server of %j, is told of %j", (requested, revisions, supported) => {
    const { command } = Acceptance.step(Acceptance.configure({ revisions }), request("tools/list", meta(requested)))
    expect(command.error).toMatchObject({ code: -32022, data: { supported, requested } })
  })

  test("gets -32602 without capabilities, or with only a modern header", () => {
    const refusal = { status: 400, error: { code: -32602 } }
    expect(judge("dual", request("tools/list", meta(modern, {})))).toMatchObject(refusal)
    expect(judge("dual", request("tools/list"), mirrored(modern, "tools/list"))).toMatchObject(refusal)
  })

  test.each(["ping", "initialize", "logging/setLevel", "resources/subscribe"])(
    "for the removed %s gets 404 and -32601",
    (method) => {
      expect(judge("dual", request(method, meta(modern)))).toMatchObject({ status: 404, error: { code: -32601 } })
    }
  )

  test("is served at a later revision that the user has registered", () => {
    const later = Revision.later({ version: "2027-03-01" })
    const config = Acceptance.configure({ revisions: [...Revision.known, later] })
    expect(Acceptance.step(config, request("tools/list", meta("2027-03-01"))).command).toEqual({
      _tag: "Modern",
      revision: later
    })
  })
})

describe("initialize", () => {
  test.each([
    ["2024-10-07", "2024-10-07"],
    ["2025-03-26", "2025-03-26"],
    [modern, "2025-11-25"],
    ["2099-01-01", "2025-11-25"],
    ["foobar", "2025-11-25"]
  ])("offering %s gets %s, whatever the header", (protocolVersion, version) => {
    const command = judge("dual", request("initialize", { protocolVersion }), { "mcp-protocol-version": modern })
    expect(command).toMatchObject({ _tag: "Initialize", revision: { version } })
  })

  test("on a modern-only server is refused with the versions in the message and the data", () => {
    expect(judge("modern", request("initialize", { protocolVersion: "2025-11-25" }), {})).toMatchObject({
      status: 400,
      error: {
        code: -32022,
        message: expect.stringContaining(modern),
        data: { supported: [modern], requested: "2025-11-25" }
      }
    })
  })
})
