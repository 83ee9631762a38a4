/** What the stores that keep files have in common. */
import { setTimeout as sleep } from "node:timers/promises"
import { files } from "../Builtins.ts"

/** A rejection handler that turns some error codes into `undefined`. */
export const unless =
  (...codes: ReadonlyArray<string>) =>
  (cause: NodeJS.ErrnoException): undefined => {
    if (!codes.includes(cause.code ?? "")) throw cause
  }

/** What Windows says while a reader, an indexer or a virus scanner has a file open, or while its deletion is pending. */
export const inUse = (): ReadonlyArray<string> => (process.platform === "win32" ? ["EPERM", "EBUSY", "EACCES"] : [])

/** Tries again while a file is in use. A real lack of permission looks the same, so the wait has an end. */
export const patiently = async <A>(act: () => Promise<A>, patienceMs = 10_000): Promise<A> => {
  const began = performance.now()
  while (performance.now() - began < patienceMs) {
    const done = await act().then((value) => ({ value }), unless(...inUse()))
    if (done !== undefined) return done.value
    await sleep(5 + Math.random() * 20)
  }
  return act()
}

/** Readers take no lock: a rename shows them the old file or the new one, whole. With `flush`, so does a power cut. */
export const replace = async (
  path: string,
  text: string,
  { flush = false, patienceMs }: { readonly flush?: boolean; readonly patienceMs?: number } = {}
): Promise<void> => {
  const draft = `${path}.${crypto.randomUUID()}.tmp`
  try {
    await files().writeFile(draft, text, { mode: 0o600, flag: "wx", flush })
    await patiently(() => files().rename(draft, path), patienceMs)
  } finally {
    await patiently(() => files().rm(draft, { force: true }), patienceMs)
  }
}
