// `check` against every released server: the revisions that each really speaks, and exactly its own faults.
import assert from "node:assert/strict"
import { test } from "node:test"
import { cli } from "./Cli.mjs"
import { servers, start } from "./Servers.mjs"

const all = ["2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05", "2024-10-07"]
const between = (newest, oldest) => all.slice(all.indexOf(newest), all.indexOf(oldest) + 1)

const early = ["SHOULD initialize.not-required"]
const unnamed = ["SHOULD initialize.names-no-versions"]
// After its first call, a process answers tools/list at any version at all.
const once = ["MUST version.checked-once"]
const ended = ["MUST session.ended"]
const typescript1 = { oldest: "2024-10-07", stdio: early, sse: early }

/** By name: the oldest revision in the release's own list, and its findings by transport. */
const expected = {
  "TypeScript SDK 1.0": typescript1,
  "TypeScript SDK 1.10": typescript1,
  "TypeScript SDK 1.13": typescript1,
  "TypeScript SDK 1.32": typescript1,
  "TypeScript SDK 2.6, dual": { oldest: "2024-10-07", stdio: once },
  "TypeScript SDK 2.6, modern-only": { oldest: "2026-07-28", stdio: once },
  "Effect 4 McpServer": { oldest: "2024-11-05" },
  "Effect 4 McpServer, modern-only": { oldest: "2026-07-28", stdio: unnamed, http: unnamed },
  "server-everything 2026.8.31": { ...typescript1, http: ended },
  "Python SDK 1.4.0": { oldest: "2024-11-05" },
  "Python SDK 1.9.4": { oldest: "2024-11-05" },
  "Python SDK 1.28.1": { oldest: "2024-11-05" }
}

const effect = servers.find(({ name }) => name === "Effect 4 McpServer")
const modernEffect = {
  ...effect,
  name: `${effect.name}, modern-only`,
  command: (transport, port = "0") => effect.command(transport, port, "modern-only")
}

for (const server of [...servers, modernEffect]) {
  for (const transport of server.transports) {
    const { oldest, [transport]: findings = [] } = expected[server.name]
    void test(`check finds ${findings.join(", ") || "nothing"} in ${server.name} over ${transport}`, async (t) => {
      const report = await cli("check", ...(await start(t, server, transport)).args)
      const said = JSON.stringify(report)
      assert.deepEqual(report.revisions, between(server.version, oldest), said)
      assert.deepEqual(
        report.findings.map(({ severity, rule }) => `${severity} ${rule}`),
        findings,
        said
      )
      assert.equal(report.code, findings.some((finding) => finding.startsWith("MUST")) ? 1 : 0)
    })
  }
}
