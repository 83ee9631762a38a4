// The Python SDK's releases, each in a conda-forge prefix of its own.
import { execFileSync, spawnSync } from "node:child_process"
import { existsSync } from "node:fs"
import { join, resolve } from "node:path"

/** What each release needs beside itself. The older two do not load with a later pydantic. */
const releases = { "1.4.0": ["pydantic=2.11"], "1.9.4": ["pydantic=2.11"], "1.28.1": [] }

const folder = resolve(process.env.INTEROP_PYTHON_PREFIXES ?? join(import.meta.dirname, "../../.cache/python"))

export const interpreter = (release) => join(folder, release, "bin", "python")

/** Creates the prefixes that are missing, and completes those of an interrupted run. */
export const install = () => {
  for (const [release, pins] of Object.entries(releases)) {
    if (spawnSync(interpreter(release), ["-c", "import mcp.server.fastmcp"]).status === 0) continue
    const prefix = join(folder, release)
    const verb = existsSync(join(prefix, "conda-meta")) ? "install" : "create"
    const packages = ["python<3.14", `mcp=${release}`, ...pins]
    console.log(`Installing Python mcp ${release} in ${prefix}`)
    execFileSync(
      "micromamba",
      [verb, "--yes", "--quiet", "--prefix", prefix, "--channel", "conda-forge", ...packages],
      {
        stdio: "inherit"
      }
    )
  }
}
