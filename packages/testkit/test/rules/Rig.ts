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
