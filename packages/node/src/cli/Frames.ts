/** Makes stack traces name source files. A frame names a chunk of the bundle, and Node's own mapping slows every start. */
import type { SourceMap, SourceMapPayload } from "node:module"
import * as Builtins from "../Builtins.ts"

const maps = new Map<string, SourceMap | undefined>()

const read = (url: string): SourceMap | undefined => {
  try {
    const payload = JSON.parse(Builtins.fs().readFileSync(new URL(`${url}.map`), "utf8")) as SourceMapPayload
    return new (Builtins.modules().SourceMap)(payload)
  } catch {
    return undefined
  }
}

const frameOf = (site: NodeJS.CallSite): string => {
  const [url, line, column] = [site.getFileName() ?? "", site.getLineNumber() ?? 1, site.getColumnNumber() ?? 1]
  // oxlint-disable-next-line typescript/no-base-to-string -- V8 writes a call site as a frame.
  const frame = String(site)
  if (!maps.has(url)) maps.set(url, read(url))
  const entry = maps.get(url)?.findEntry(line - 1, column - 1)
  if (entry === undefined || !("originalSource" in entry)) return frame
  const source = Builtins.url().fileURLToPath(new URL(entry.originalSource, url))
  return frame.replace(
    `${url}:${line}:${column}`,
    () => `${source}:${entry.originalLine + 1}:${entry.originalColumn + 1}`
  )
}

/** From now on, for every error of this process. A map is read only when a stack that needs it is looked at. */
export const mapToSources = (): void => {
  const headOf = Error.prepareStackTrace?.bind(Error) ?? String
  Error.prepareStackTrace = (error, sites): string => [headOf(error, []), ...sites.map(frameOf)].join("\n    at ")
}
