// Installs the package as a user would, outside the checkout, from a tarball and from a git URL, and uses it there.
import assert from "node:assert/strict"
import { mkdirSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { pathToFileURL } from "node:url"
import * as Contents from "./Contents.mjs"
import * as Declarations from "./Declarations.mjs"
import { copiesIn, lowest } from "./EffectRange.mjs"
import { manifest, root, run, scratch, snapshot, tool } from "./Scratch.mjs"
import * as Stacks from "./Stacks.mjs"

/** Makes an application that has its own dependencies, and then adds the package to it. */
const use = (name, source, paths, own = []) => {
  const folder = join(scratch, name)
  mkdirSync(folder)
  writeFileSync(join(folder, "package.json"), JSON.stringify({ private: true, type: "module" }))
  run(folder, "npm", "install", "--prefer-offline", "--save-exact", ...Declarations.dependencies, ...own)
  run(folder, "npm", "install", "--prefer-offline", source)
  const copies = copiesIn(folder)
  assert.equal(copies.length, 1, `Several copies of effect were installed: ${copies.join(", ")}`)

  const bin = join(folder, "node_modules", ".bin", manifest.name)
  assert.equal(run(folder, bin, "--version").trim(), manifest.version)
  assert.match(run(folder, bin, "demo"), /Oslo: sunny for 2 days/)

  // It reaches into the testkit's files, and has its stdio server start one more.
  const client = `import { execFileSync } from "node:child_process"
    const input = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "echo" } })
    execFileSync(process.argv[1], { input: input + "\\n" })`
  const check = ["check-client", "--transport", "stdio", "--", process.execPath, "--input-type=module", "-e", client]
  assert.throws(() => run(folder, bin, ...check), { status: 1, stdout: /MUST initialize\.missing/ })

  Contents.check(join(folder, "node_modules", manifest.name), paths)
  Stacks.check(folder)
  Declarations.check(folder)
  console.log(
    `${name}, with one copy of effect ${copies[0]}: the bin runs the demo and checks a client, stacks name the ` +
      `sources, and ${Declarations.entries.join(", ")} import with their types.`
  )
}

try {
  const [{ filename, files, size }] = JSON.parse(run(root, "npm", "pack", "--json", "--pack-destination", scratch))
  const tarball = join(scratch, filename)
  const paths = files.map(({ path }) => path)
  run(root, tool("publint"), "run", tarball, "--strict")
  run(root, tool("attw"), tarball, "--profile", "esm-only")
  console.log(`${filename}: ${files.length} files, ${Math.round(size / 1000)} kB; publint and attw find nothing.`)
  use("tarball", tarball, paths)
  use("tarball-beside-effect", tarball, paths, [`effect@${lowest}`])
  use("git-url", `git+${pathToFileURL(snapshot("repository")).href}`, paths)
} catch (failure) {
  console.error(failure.message, failure.stdout ?? "")
  process.exitCode = 1
}
