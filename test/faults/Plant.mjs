/** Plants a fault in a copy of the built package, so that real processes can run it and the checkout stays as it is. */
import { cp, mkdtemp, readFile, rm, symlink, writeFile } from "node:fs/promises"
import { tmpdir } from "node:os"
import { join, relative } from "node:path"
import { fileURLToPath } from "node:url"
import { modulesOf } from "./Faults.mjs"

export const root = fileURLToPath(new URL("../..", import.meta.url))

// The programs go inside the copy, where the package's name refers to the copy itself.
const parts = ["test/faults/programs", ...["core", "node", "testkit"].map((it) => `packages/${it}/dist`)]

// A fault replaces single modules, so the copy has none of the bundles, and exports the modules.
const isModule = (path) => !/dist[/\\](bin|library)\b/.test(relative(root, path))
const manifest = JSON.stringify(JSON.parse(await readFile(join(root, "package.json"), "utf8")), (key, value) =>
  key === "exports"
    ? Object.fromEntries(Object.entries(value).map(([entry, files]) => [entry, files.default ?? files]))
    : value
)

/** Gives `use` the folder of the programs that run with this fault, and removes the copy afterwards. */
export const withFault = async (fault, use) => {
  const copy = await mkdtemp(join(tmpdir(), "mcp-negotiate-fault-"))
  try {
    for (const part of parts) await cp(join(root, part), join(copy, part), { recursive: true, filter: isModule })
    await writeFile(join(copy, "package.json"), manifest)
    await symlink(join(root, "node_modules"), join(copy, "node_modules"), "junction")
    for (const [file, code] of modulesOf(fault)) await writeFile(join(copy, file), code)
    return await use(join(copy, "test/faults/programs"))
  } finally {
    await rm(copy, { recursive: true })
  }
}
