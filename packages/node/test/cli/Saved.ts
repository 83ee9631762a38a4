import { mkdirSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { scratchFile } from "./Bin.ts"

/** Saves a text, bytes or JSON under a name in a new folder, and gives its path. */
export const saved = (content: unknown, name = "config.json") => {
  const file = join(dirname(scratchFile()), name)
  mkdirSync(dirname(file), { recursive: true })
  writeFileSync(file, typeof content === "string" || content instanceof Buffer ? content : JSON.stringify(content))
  return file
}
