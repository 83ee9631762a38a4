/**
 * `FetchExchange`, loaded by the first exchange. Effect's HTTP client brings `effect/Schema` with it, and the two are half
 * of what a program would load of Effect. The bundles for Node have this module in its place.
 */
import * as Effect from "effect/Effect"
import * as RealWork from "../runtime/RealWork.ts"
import type * as FetchExchange from "./FetchExchange.ts"

let loaded: typeof FetchExchange.make | undefined

const load = RealWork.run(async () => (loaded = (await import("./FetchExchange.ts")).make))

export const make: typeof FetchExchange.make = (captured) => (request) =>
  Effect.flatMap(loaded === undefined ? load : Effect.succeed(loaded), (make) => make(captured)(request))
