// Installs the package as a user would, outside the checkout, from a tarball and from a git URL, and uses it there.
import assert from "node:assert/strict"
import { execFileSync } from "node:child_process"
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { fileURLToPath, pathToFileURL } from "node:url"

const root = fileURLToPath(new URL("../..", import.meta.url))
const manifest = JSON.parse(readFileSync(join(root, "package.json"), "utf8"))
const entries = Object.keys(manifest.exports)
  .filter((path) => !path.endsWith(".json"))
  .map((path) => manifest.name + path.slice(1))
const tool = (name) => join(root, "node_modules", ".bin", name)
const scratch = mkdtempSync(join(tmpdir(), "mcp-negotiate-package-"))

const run = (cwd, command, ...args) =>
  execFileSync(command, args, { cwd, encoding: "utf8", stdio: ["ignore", "pipe", "pipe"] })

/** A repository of the working tree, so that changes are checked before they are committed. */
const repository = () => {
  const folder = join(scratch, "repository")
  for (const file of run(root, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")) {
    if (file !== "" && existsSync(join(root, file))) cpSync(join(root, file), join(folder, file))
  }
  run(folder, "git", "init")
  run(folder, "git", "add", ".")
  run(folder, "git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "Snapshot")
  return `git+${pathToFileURL(folder).href}`
}

const use = (name, source) => {
  const folder = join(scratch, name)
  mkdirSync(folder)
  writeFileSync(join(folder, "package.json"), JSON.stringify({ private: true, type: "module" }))
  run(folder, "npm", "install", "--prefer-offline", source, `@types/node@${manifest.devDependencies["@types/node"]}`)

  const bin = join(folder, "node_modules", ".bin", manifest.name)
  assert.equal(run(folder, bin, "--version").trim(), manifest.version)
  assert.match(run(folder, bin, "demo"), /Oslo: sunny for 2 days/)

  // It reaches into the testkit's files, and has its stdio server start one more.
  const client = `import { execFileSync } from "node:child_process"
    const input = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "echo" } })
    execFileSync(process.argv[1], { input: input + "\\n" })`
  const check = ["check-client", "--transport", "stdio", "--", process.execPath, "--input-type=module", "-e", client]
  assert.throws(() => run(folder, bin, ...check), { status: 1, stdout: /MUST initialize\.missing/ })

  // The compiler must know each name that an entry exports when it runs, and must know it as more than `any`.
  const lines = entries.flatMap((entry, index) => {
    const script = `console.log(JSON.stringify(Object.keys(await import("${entry}"))))`
    const names = JSON.parse(run(folder, process.execPath, "--input-type=module", "--eval", script))
    assert.notEqual(names.length, 0, `${entry} exports nothing`)
    return [
      `import * as entry${index} from "${entry}"`,
      ...names.map((exported) => `true satisfies Typed<typeof entry${index}.${exported}>`)
    ]
  })
  // A released function that has gained an argument must still serve as a callback.
  lines.push(
    `import { Adapter, type Subject } from "${manifest.name}/testkit"`,
    "declare const connects: Array<Parameters<typeof Adapter.client>[0]>",
    "declare const builds: Array<Parameters<typeof Adapter.server>[0]>",
    "connects.map(Adapter.client) satisfies Array<Subject.ClientSubject>",
    "builds.map(Adapter.server) satisfies Array<Subject.ServerSubject>"
  )
  writeFileSync(join(folder, "use.ts"), ["type Typed<T> = 0 extends 1 & T ? false : true", ...lines].join("\n"))
  run(folder, tool("tsc"), "use.ts", "--noEmit", "--strict", "--module", "nodenext", "--types", "node")
  console.log(
    `From a ${name}: the bin runs the demo and checks a client, and ${entries.join(", ")} import with their types.`
  )
}

try {
  const [{ filename, files }] = JSON.parse(run(root, "npm", "pack", "--json", "--pack-destination", scratch))
  const expected = /^(packages\/[^/]+\/dist\/.*\.(js|d\.ts)|package\.json|README\.md|LICENSE)$/
  assert.deepEqual(
    files.map(({ path }) => path).filter((path) => !expected.test(path)),
    []
  )
  const tarball = join(scratch, filename)
  run(root, tool("publint"), "run", tarball, "--strict")
  run(root, tool("attw"), tarball, "--profile", "esm-only")
  console.log(`${filename}: ${files.length} files; publint and attw find nothing.`)
  use("tarball", tarball)
  use("git-url", repository())
} catch (failure) {
  console.error(failure.message, failure.stdout ?? "")
  process.exitCode = 1
} finally {
  rmSync(scratch, { recursive: true, force: true })
}
