/** Generators for `effect/Arbitrary`. */
export { clientScenario } from "./generators/ClientScenario.ts"
export { clientQuirk, fault, faults, type Options, server, serverQuirk, version, versions } from "./generators/Parts.ts"
export { serverScenario } from "./generators/ServerScenario.ts"
