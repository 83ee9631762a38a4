import { Acceptance, Revision, Wording } from "mcp-negotiate/machines"
import { describe, expect, it } from "vitest"
import { Meta } from "../../src/protocol/Envelope.ts"

const under = (version: string, session?: string) => ({ revision: Revision.find(version)!, session })
const [modern, legacy] = [under("2026-07-28"), under("2025-03-26", "s")]
const info = { name: "c", version: "1" }
const identity = { info, capabilities: { elicitation: {}, roots: { listChanged: true } }, logLevel: "info" } as const

describe("a modern message", () => {
  it("says who asks, and keeps the caller's own _meta and log level", () => {
    const params = { a: 1, _meta: { mine: 1, [Meta.logLevel]: "debug" } }
    expect(Wording.request(7, "m", params, modern, identity).params).toEqual({
      a: 1,
      _meta: {
        ...params._meta,
        [Meta.version]: "2026-07-28",
        [Meta.clientInfo]: info,
        [Meta.capabilities]: { elicitation: {}, roots: {} }
      }
    })
    expect(Wording.request(7, "m", {}, modern, identity).params?._meta).toMatchObject({ [Meta.logLevel]: "info" })
  })

  it("names only its version when it is a notification", () => {
    expect(Wording.notification("n", undefined, modern).params).toEqual({ _meta: { [Meta.version]: "2026-07-28" } })
  })

  it("is accepted with its headers, whatever its name holds", () => {
    const request = Wording.request(1, "tools/call", { name: " 天気" }, modern, { info })
    const { command } = Acceptance.step(Acceptance.configure(), request, Wording.postHeaders(request, modern))
    expect(command._tag).toBe("Modern")
  })

  it("repeats annotated arguments as headers, unless the annotation is invalid", () => {
    const tool = (type: string) => ({ inputSchema: { properties: { city: { type, "x-mcp-header": "City" } } } })
    expect(Wording.paramHeaders(tool("string"), { city: "Bern" })).toEqual({ "mcp-param-city": "Bern" })
    expect(Wording.paramHeaders(tool("object"), { city: {} })).toBeUndefined()
    expect(Wording.paramHeaders({}, {})).toEqual({})
  })
})

describe("a legacy message", () => {
  it("carries no modern envelope", () => {
    const params = { a: 1, _meta: { [Meta.version]: "2026-07-28" } }
    expect(Wording.request(1, "m", params, legacy, identity).params).toEqual({ a: 1 })
    expect(Wording.notification("n", params, legacy).params).toEqual({ a: 1 })
  })

  it("offers only the capabilities of its revision in initialize, with no version or session header", () => {
    const request = Wording.initialize(1, legacy, identity)
    expect(request.params).toEqual({
      protocolVersion: "2025-03-26",
      capabilities: { roots: { listChanged: true } },
      clientInfo: info
    })
    expect(Object.keys(Wording.postHeaders(request, legacy))).toEqual(["content-type", "accept"])
  })

  it("names its session, and its version unless told not to", () => {
    const headers = { "mcp-protocol-version": "2025-03-26", "mcp-session-id": "s" }
    expect(Wording.postHeaders("{}", legacy)).toMatchObject(headers)
    expect(Wording.legacyHeaders({ ...legacy, headerless: true })).toEqual({ "mcp-session-id": "s" })
  })
})
