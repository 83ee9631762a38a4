// Runs the official suite against the two fixtures, and against the bridge in front of a server of each era.
import assert from "node:assert/strict"
import { test } from "node:test"
import { excusesFor } from "./excuses.mjs"
import { bridge, fixture } from "./processes.mjs"
import { assertCarried, assertChecksNothing, assertPasses, run } from "./run.mjs"
import { required } from "./suite.mjs"

const targets = [
  // Resuming a reply is optional, and our server does not offer it.
  { version: "2025-11-25", server: 30, further: 2, client: 18, empty: ["server-sse-polling"] },
  // The suite skips this scenario for every server.
  { version: "2026-07-28", server: 37, further: 12, client: 32, empty: ["tasks-status-notifications"] }
]

for (const target of targets) {
  const { version, empty } = target
  const scenarios = required(version)
  const further = scenarios.not_scored
    .filter(({ leg, scenario }) => leg === "server" && !empty.includes(scenario))
    .map(({ scenario }) => scenario)
  const counted = [...scenarios.server, ...further]
  const runAt = (url) => run("server", "--url", url, "--requirements", version)

  void test(`server, ${version}`, async (context) => {
    assert.deepEqual([scenarios.server.length, further.length], [target.server, target.further])
    // The runs mostly wait, so they overlap. Each has a server of its own.
    const [direct, legacy, modern] = await Promise.all([
      fixture("dual").then(runAt),
      fixture("legacy").then(bridge).then(runAt),
      fixture("modern").then(bridge).then(runAt)
    ])

    await context.test(`directly: ${target.server} required scenarios and ${target.further} more`, async (context) => {
      for (const name of counted) await context.test(name, () => assertPasses(direct.checks(name)))
      for (const name of empty) assertChecksNothing(direct.checks(name))
      assert.ok(direct.ok, `The suite's command failed.\n${direct.output}`)
    })

    for (const [era, bridged] of Object.entries({ legacy, modern })) {
      await context.test(`bridged to a ${era} server`, async (context) => {
        const excuses = excusesFor(version, era)
        for (const { scenario } of excuses)
          assert.ok(counted.includes(scenario), `${scenario} is excused, but unknown.`)
        for (const name of counted) {
          await context.test(name, (context) => {
            const own = excuses.filter(({ scenario }) => scenario === name)
            for (const { ids, reason } of own) context.diagnostic(`Excused: ${ids.join(", ")}. ${reason}`)
            assertCarried(
              direct.checks(name),
              bridged.checks(name),
              own.flatMap(({ ids }) => ids)
            )
          })
        }
      })
    }
  })

  void test(`client, ${version}: ${target.client} required scenarios`, async (context) => {
    const names = scenarios.client
    assert.equal(names.length, target.client)
    for (const name of names) {
      await context.test(name, async () => {
        const result = await run(
          "client",
          "--command",
          "node client.mjs",
          "--scenario",
          name,
          "--spec-version",
          version
        )
        assertPasses(result.checks(name))
        assert.ok(result.ok, `The suite's command failed.\n${result.output}`)
      })
    }
  })
}
