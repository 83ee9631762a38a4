import { Acceptance, Revision, Session } from "mcp-negotiate/machines"
import { describe, expect, test } from "vitest"

const modern = "2026-07-28"

describe("the version header after initialize", () => {
  const config = { legacy: Acceptance.configure().legacy, stateless: false, limits: { sessionBytes: 1000 } }
  const session = Session.open(config, "2025-06-18", {})
  const event = (header) => ({
    kind: "request",
    method: "tools/list",
    headers: { "mcp-session-id": "s", "mcp-protocol-version": header }
  })

  test.each([undefined, "2025-06-18", "2025-06-18, 2025-06-18"])("%j is served at the negotiated version", (header) => {
    const step = Session.step(config, session, event(header))
    expect(step).toMatchObject({ command: { _tag: "Serve", revision: { version: "2025-06-18" } }, warning: undefined })
    expect(step.state).toBe(session)
  })

  test("another supported version is served at the negotiated one, with one warning", () => {
    const first = Session.step(config, session, event("2025-11-25"))
    const second = Session.step(config, first.state, event("2025-03-26"))
    expect([first, second]).toMatchObject([
      { command: { revision: { version: "2025-06-18" } }, warning: expect.stringContaining("2025-11-25") },
      { command: { revision: { version: "2025-06-18" } }, warning: undefined }
    ])
  })

  test.each([
    ["2099-01-01", "unsupported"],
    [modern, "unsupported"],
    ["foobar", "malformed"],
    ["2025/11/25", "malformed"],
    ["", "malformed"],
    ["2025-06-18, 2025-11-25", "malformed"]
  ])("%j is refused as %s", (requested, reason) => {
    expect(Session.step(config, session, event(requested)).command).toMatchObject({
      status: 400,
      error: { code: -32600, data: { reason, requested, supported: Revision.versions(config.legacy) } }
    })
  })

  test("is taken to be 2025-03-26 when it is missing and there is no session to tell", () => {
    const { command } = Session.step({ ...config, stateless: true }, undefined, event(undefined))
    expect(command).toMatchObject({ _tag: "Serve", revision: { version: "2025-03-26" } })
  })

  test("a session that would pass its size limit is refused by name, and keeps what it had", () => {
    const step = Session.step(config, session, {
      ...event(),
      method: "resources/subscribe",
      params: { uri: "x".repeat(1000) }
    })
    expect(step.command.error.message).toContain("sessionBytes limit of 1000")
    expect(step.state).toBe(session)
  })
})
