/** Where a bug struck, for its report. A frame names a chunk of the bundle, and Node reads no source map unless told to. */
import { readFileSync } from "node:fs"
import { SourceMap, type SourceMapPayload } from "node:module"
import { fileURLToPath } from "node:url"

const originOf = (place: string, url: string, line: string, column: string): string => {
  try {
    const map = new SourceMap(JSON.parse(readFileSync(new URL(`${url}.map`), "utf8")) as SourceMapPayload)
    const entry = map.findEntry(Number(line) - 1, Number(column) - 1)
    if (!("originalSource" in entry)) return place
    return `${fileURLToPath(new URL(entry.originalSource, url))}:${entry.originalLine + 1}:${entry.originalColumn + 1}`
  } catch {
    return place
  }
}

/** The frames of an error's stack, each at its place in the sources if a map tells it. */
export const of = ({ stack = "", message }: Error): ReadonlyArray<string> =>
  stack
    .split("\n")
    // The message may hold a peer's text, with lines that look like frames.
    .slice(message.split("\n").length)
    .map((frame) => frame.replace(/(file:\S+\.js):(\d+):(\d+)/, originOf))
