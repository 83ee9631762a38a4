/** Makes a subject of a client or a server that is written with promises. */
export * as Adapter from "./Adapter.ts"
/** Generators of versions, peers, faults and scenarios. */
export * as Arbitraries from "./Arbitraries.ts"
/** Walks every reachable state of a machine. */
export * as Explorer from "./explorer/Explorer.ts"
export type { Host } from "./Host.ts"
/** What must hold in every negotiation, and the property tests that check it. */
export * as Laws from "./laws/Laws.ts"
/** Simulated transports, with faults. */
export * as Link from "./Link.ts"
/** Simulated clients. */
export * as ClientPeer from "./peers/ClientPeer.ts"
/** Simulated servers. */
export * as ServerPeer from "./peers/ServerPeer.ts"
export type { Scenario } from "./Scenario.ts"
/** Plays one scenario. */
export * as Simulation from "./Simulation.ts"
/** The clients and servers that a simulation can run. */
export * as Subject from "./Subject.ts"
/** Records, saves, replays and prints what passed over a transport. */
export * as Transcript from "./transcript/Transcript.ts"
/** Checks a custom transport. */
export * as TransportContract from "./TransportContract.ts"
/** Runs a program on a clock that jumps to its next timer. */
export * as VirtualTime from "./VirtualTime.ts"
