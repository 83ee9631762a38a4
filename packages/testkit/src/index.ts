export type { Host } from "./Host.ts"
export * as Link from "./Link.ts"
export * as TransportContract from "./TransportContract.ts"
export * as VirtualTime from "./VirtualTime.ts"
