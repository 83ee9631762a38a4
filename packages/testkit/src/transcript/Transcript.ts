/** What passed over a transport: recorded, saved, replayed and printed. */
export { type Entry, parse, stringify, type Transcript } from "./Format.ts"
export { mermaid, table } from "./Print.ts"
export { record, type Recording } from "./Record.ts"
export { replay } from "./Replay.ts"
