/** A verdict as `probe`, `call` and `demo` print it. */
import type { Client, JsonObject } from "mcp-negotiate"
import * as Terminal from "./Terminal.ts"

/** The verdict, then the exchange that led to it. */
export const text = ({ era, version, transport, serverInfo, trace }: Client.Verdict): string => {
  const server = serverInfo ? ` with ${Terminal.line(`${serverInfo.name} ${serverInfo.version}`).slice(0, 80)}` : ""
  const headline = `${Terminal.paint("green", `✓ Agreed on ${version}`)} (${era})${server} over ${transport}`
  return trace.length === 0 ? headline : `${headline}\n\n${Terminal.exchange(trace)}`
}

/** The object that `--json` prints. Every field of a verdict is always there. */
export const json = ({ era, version, transport, serverInfo, trace }: Client.Verdict, result?: JsonObject): string =>
  Terminal.json({ era, version, transport, serverInfo: serverInfo ?? null, trace, result })
