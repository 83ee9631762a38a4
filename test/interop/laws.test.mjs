// The testkit's public laws against the released TypeScript SDKs, through `Adapter`.
import assert from "node:assert/strict"
import { spawnSync } from "node:child_process"
import { join } from "node:path"
import { describe, test } from "node:test"
import * as Effect from "effect/Effect"
import { Laws, Simulation, Subject, Transcript } from "../../packages/testkit/dist/index.js"
import * as Breaks from "./Breaks.mjs"
import * as Subjects from "./Subjects.ts"

const { dual, legacy } = Breaks

const roles = {
  client: { check: Laws.checkClient, laws: Laws.client, cast: (client) => ({ client }) },
  server: {
    check: Laws.checkServer,
    laws: Laws.server,
    cast: (server) => ({ client: Subject.simulatedClient(), server })
  }
}

const isExplained = (run, detail, { says, cause }) => (says?.test(detail) ?? true) && (cause?.(run) ?? true)

/** A law that holds but for the known breaks. */
const narrowed = (law, breaks) => ({
  ...law,
  violation: (run) => {
    const detail = law.violation(run)
    return detail && breaks.some((known) => known.law === law.name && isExplained(run, detail, known))
      ? undefined
      : detail
  }
})

void test("the SDKs' clients and servers fit the adapter's types", () => {
  const tsc = join(import.meta.dirname, "../../node_modules/typescript/bin/tsc")
  const { status, stdout, stderr } = spawnSync(process.execPath, [tsc, "-p", import.meta.dirname], { encoding: "utf8" })
  assert.equal(status, 0, stdout + stderr)
})

// Runs take real time and mostly wait, so they go side by side.
void describe("the laws", { concurrency: true }, () => {
  for (const { release, role, subject, versions, breaks } of [
    { release: "1.32", role: "client", subject: Subjects.client1(), versions: legacy, breaks: Breaks.client1 },
    { release: "2.6", role: "client", subject: Subjects.client2(), versions: dual, breaks: Breaks.client2 },
    { release: "1.32", role: "server", subject: Subjects.server1(), versions: legacy, breaks: [] },
    { release: "2.6", role: "server", subject: Subjects.server2(), versions: dual, breaks: Breaks.server2 }
  ]) {
    const { check, laws, cast } = roles[role]
    const name = `the ${role} of SDK ${release}`

    for (const field of [false, true]) {
      void test(`${name} breaks no other in 150 ${field ? "field" : "lawful"} scenarios`, async () => {
        const options = {
          versions,
          opening: "discover",
          field,
          runs: 25,
          laws: laws.map((law) => narrowed(law, breaks))
        }
        const checks = [1, 2, 3, 4, 5, 6].map((seed) => Effect.runPromise(check(subject, { ...options, seed })))
        for (const { runs } of await Promise.all(checks)) assert.equal(runs, options.runs)
      })
    }

    for (const known of breaks) {
      void test(`${name} ${known.what}`, async () => {
        const scenario = { client: { versions }, server: { versions, quirks: [] }, ...known.scenario }
        const run = await Effect.runPromise(Simulation.run(scenario, cast(subject)))
        const table = Transcript.table(run.transcript)
        const detail = laws.find((law) => law.name === known.law).violation(run)
        assert.ok(detail !== undefined && isExplained(run, detail, known), `${detail}\n${table}`)
        assert.match(table, known.wire)
      })
    }
  }
})

void describe("through the adapter", () => {
  const answered = async (client, link, versions, quirk) => {
    const scenario = { link, client: { versions }, server: { versions, quirks: [quirk] } }
    const run = await Effect.runPromise(Simulation.run(scenario, { client }))
    const { calls, transcript } = run
    assert.deepEqual(
      Laws.client.flatMap((law) => law.violation(run) ?? []),
      [],
      Transcript.table(transcript)
    )
    assert.deepEqual(
      calls.map(({ outcome, runs }) => [outcome, runs]),
      [["answered", 1]],
      Transcript.table(transcript)
    )
  }

  void test("SDK 2.6 takes a channel for stdio, and falls back on silence", () =>
    answered(Subjects.client2("in place"), "stream", legacy, { _tag: "Silent", on: "probe" }))

  void test("SDK 1.32 posts to the endpoint that an HTTP+SSE server names", () =>
    answered(Subjects.client1("sse"), "http", legacy, { _tag: "SseOnly" }))

  void test("both follow a redirect", async () => {
    const moved = { _tag: "Status", on: "any", times: 1, status: 307, headers: { location: "/moved" } }
    await answered(Subjects.client1(), "http", legacy, moved)
    await answered(Subjects.client2(), "http", dual, moved)
  })
})
