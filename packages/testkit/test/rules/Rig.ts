import * as Effect from "effect/Effect"
import { expect } from "vitest"
import { ClientPeer, type Laws, type Scenario, ServerPeer, type Simulation } from "mcp-negotiate/testkit"

export const [M, L, future] = ["2026-07-28", "2025-11-25", "2027-01-15"]
export const { modern, dual, presets } = ServerPeer
export const legacy = (...quirks: Array<ServerPeer.Quirk>) => ServerPeer.legacy(L, ...quirks)
const on =
  (link: Scenario["link"]) =>
  (server: ServerPeer.ServerPeer, rest?: Partial<Scenario>): Scenario => ({
    link,
    client: ClientPeer.dual(),
    server,
    ...rest
  })
export const [stream, http] = [on("stream"), on("http")]

/** The rules, the behaviour, the scenario, and for each call the version that it is answered at or its error. */
export type Row = [rules: string, name: string, scenario: Scenario, ...calls: Array<string | RegExp>]

export const ids = (...machines) => machines.flatMap(({ rules }) => rules.map(({ id }) => id))

export const violations = (laws: ReadonlyArray<Laws.Law>, run: Simulation.Run) =>
  laws.flatMap((law) => law.violation(run) ?? [])

/** The same run, had no call been answered. */
export const unanswered = (run: Simulation.Run): Simulation.Run => ({
  ...run,
  calls: run.calls.map((call) => ({ ...call, outcome: "failed" }))
})

/** Passes a check in which each law applies in 2% of runs, and agreement is owed in 80% of those with a mutual version. */
export const expectBiting = async (
  laws: ReadonlyArray<Laws.Law>,
  check: (laws: ReadonlyArray<Laws.Law>) => Effect.Effect<Laws.Report, Laws.LawBroken>
) => {
  const agrees = laws.find(({ name }) => name.startsWith("agrees"))!
  const isMutual = ({ scenario: { client, server } }: Simulation.Run) =>
    client.versions.some((version) => server.versions.includes(version))
  const isOwed = (run: Simulation.Run) => isMutual(run) && agrees.violation(unanswered(run)) !== undefined
  const counter = (name: string, applies: Laws.Law["applies"]) => ({ name, applies, violation: () => undefined })
  const { runs, applied } = await Effect.runPromise(
    check([...laws, counter("mutual", isMutual), counter("owed", isOwed)])
  )
  expect(laws.map(({ name }) => name).filter((name) => !(applied[name]! >= 0.02 * runs))).toEqual([])
  expect(applied.owed! / applied.mutual!).toBeGreaterThanOrEqual(0.8)
  return runs
}
