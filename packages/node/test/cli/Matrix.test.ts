import { readFileSync } from "node:fs"
import { describe, expect, it } from "vitest"
import { demoServer, fixture, forecast, json, listening, patient, scratchFile } from "./Bin.ts"

const [modern, legacy] = ["2026-07-28", "2025-11-25"]
const sunny = { content: [{ type: "text", text: "Oslo: sunny for 2 days" }] }

describe.each(["stdio", "http"])("the specification's compatibility matrix, on %s", (transport) => {
  const meet = async (mode: string, era: string) => {
    const target = transport === "stdio" ? demoServer(era) : [(await listening(era)).url]
    return json("call", ...forecast, "--mode", mode, ...patient, ...target)
  }

  it.each([
    ["modern", "modern", modern],
    ["auto", "modern", modern],
    ["auto", "legacy", legacy],
    ["legacy", "dual", legacy],
    ["legacy", "legacy", legacy]
  ])("a client in mode %s and a %s server work at %s", async (mode, era, version) => {
    expect(await meet(mode, era)).toMatchObject({ code: 0, version, transport, result: sunny })
  })

  it("a modern client fails on a legacy server, and says that it is one", async () => {
    expect(await meet("modern", "legacy")).toMatchObject({
      code: 1,
      error: { tag: "VersionMismatch", message: expect.stringMatching(/legacy server.*2026-07-28/) }
    })
  })

  it("a legacy client fails on a modern server, and names the versions of both", async () => {
    expect(await meet("legacy", "modern")).toMatchObject({
      code: 1,
      error: { tag: "VersionMismatch", message: expect.stringMatching(/2026-07-28.*2025-11-25/) }
    })
  })
})

describe("the wire to a legacy server that is not ours", () => {
  const call = async (...options: Array<string>) => {
    const file = scratchFile()
    const report = await json("call", ...forecast, ...patient, ...options, ...fixture("legacy-forecast", file))
    const lines = readFileSync(file, "utf8").trimEnd().split("\n")
    return { report, wire: lines.map((line) => JSON.parse(line)) }
  }

  it("holds exactly the probe, the handshake and the call", async () => {
    const { report, wire } = await call()
    expect(wire).toMatchObject([
      { method: "server/discover", params: { _meta: { "io.modelcontextprotocol/protocolVersion": modern } } },
      { method: "initialize", params: { protocolVersion: legacy } },
      { method: "notifications/initialized" },
      { method: "tools/call" }
    ])
    expect(wire[3].params).toEqual({ name: "get_forecast", arguments: { city: "Oslo", days: 2 } })
    expect(report).toMatchObject({ code: 0, era: "legacy", version: legacy, result: sunny })
  })

  it("holds only the call and its control when the client is pinned, whose error names the cause", async () => {
    const { report, wire } = await call("--mode", modern)
    expect(wire).toMatchObject([{ method: "tools/call" }, { method: "tools/list" }])
    expect(report).toMatchObject({ code: 1, error: { message: expect.stringMatching(/pinned.*legacy server/) } })
  })
})
