// The built CLI.
import { execFile } from "node:child_process"
import { join } from "node:path"

export const bin = join(import.meta.dirname, "../../packages/node/dist/bin.js")

/** Runs a command with `--json`, and returns its report with its exit `code`. */
export const cli = (command, ...args) =>
  new Promise((resolve, reject) => {
    execFile(process.execPath, [bin, command, "--json", ...args], { timeout: 200_000 }, (failure, stdout) =>
      stdout.startsWith("{") ? resolve({ code: failure?.code ?? 0, ...JSON.parse(stdout) }) : reject(failure)
    )
  })
