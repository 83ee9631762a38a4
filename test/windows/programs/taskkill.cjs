// Does under Wine what `taskkill /pid ID /T /F` does on Windows: ends a running process and those below it.
const { execFileSync } = require("node:child_process")

const [root, ...flags] = process.argv.slice(2)
const table = execFileSync("wmic", ["process", "get", "ParentProcessId,ProcessId"]).toString().replaceAll("\0", "")
const rows = [...table.matchAll(/(\d+) +(\d+)/g)].map(([, parent, id]) => ({ parent, id }))
const treeOf = (top) => [top, ...rows.filter(({ parent }) => parent === top).flatMap(({ id }) => treeOf(id))]

if (flags.join(" ") !== "/T /F" || !rows.some(({ id }) => id === root)) process.exit(128)
for (const id of treeOf(root)) {
  try {
    process.kill(Number(id))
  } catch {
    // It went with its parent.
  }
}
