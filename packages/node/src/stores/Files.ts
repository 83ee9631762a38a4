/** What the stores that keep files have in common. */
import { randomUUID } from "node:crypto"
import * as Fs from "node:fs/promises"

/** A rejection handler that turns some error codes into `undefined`. */
export const unless =
  (...codes: ReadonlyArray<string>) =>
  (cause: NodeJS.ErrnoException): undefined => {
    if (!codes.includes(cause.code ?? "")) throw cause
  }

/** Readers take no lock: a rename shows them the old file or the new one, whole. With `flush`, so does a power cut. */
export const replace = async (path: string, text: string, { flush = false } = {}): Promise<void> => {
  const draft = `${path}.${randomUUID()}.tmp`
  try {
    await Fs.writeFile(draft, text, { mode: 0o600, flag: "wx", flush })
    await Fs.rename(draft, path)
  } finally {
    await Fs.rm(draft, { force: true })
  }
}
