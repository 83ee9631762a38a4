// A folder outside the checkout, where packages can be installed without touching the checkout's own.
import { execFileSync } from "node:child_process"
import { cpSync, existsSync, mkdtempSync, readFileSync, realpathSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { fileURLToPath } from "node:url"

export const root = fileURLToPath(new URL("../..", import.meta.url))
export const manifest = JSON.parse(readFileSync(join(root, "package.json"), "utf8"))
export const tool = (name) => join(root, "node_modules", ".bin", name)

export const scratch = realpathSync(mkdtempSync(join(tmpdir(), "mcp-negotiate-package-")))
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }))

export const run = (cwd, command, ...args) =>
  execFileSync(command, args, { cwd, encoding: "utf8", stdio: ["ignore", "pipe", "pipe"] })

/** Makes a repository of the working tree, so that changes are checked before they are committed. */
export const snapshot = (name) => {
  const folder = join(scratch, name)
  for (const file of run(root, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")) {
    if (file !== "" && existsSync(join(root, file))) cpSync(join(root, file), join(folder, file))
  }
  run(folder, "git", "init")
  run(folder, "git", "add", ".")
  run(folder, "git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "Snapshot")
  return folder
}
