/** Plants a fault in a copy of the built package, so that real processes can run it and the checkout stays as it is. */
import { cp, mkdtemp, rm, symlink, writeFile } from "node:fs/promises"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { modulesOf } from "./Faults.mjs"

export const root = fileURLToPath(new URL("../..", import.meta.url))

// The programs go inside the copy, where the package's name refers to the copy itself.
const parts = [
  "package.json",
  "test/faults/programs",
  ...["core", "node", "testkit"].map((it) => `packages/${it}/dist`)
]

/** Gives `use` the folder of the programs that run with this fault, and removes the copy afterwards. */
export const withFault = async (fault, use) => {
  const copy = await mkdtemp(join(tmpdir(), "mcp-negotiate-fault-"))
  try {
    for (const part of parts) await cp(join(root, part), join(copy, part), { recursive: true })
    await symlink(join(root, "node_modules"), join(copy, "node_modules"), "junction")
    for (const [file, code] of modulesOf(fault)) await writeFile(join(copy, file), code)
    return await use(join(copy, "test/faults/programs"))
  } finally {
    await rm(copy, { recursive: true })
  }
}
