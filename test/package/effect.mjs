// Builds and tests a copy of the working tree on the lowest and on the newest effect that package.json allows.
// Usage: node test/package/effect.mjs [--all | FILE...]
import assert from "node:assert/strict"
import { spawnSync } from "node:child_process"
import { parseArgs } from "node:util"
import { copiesIn, lowest, range } from "./EffectRange.mjs"
import { run, snapshot } from "./Scratch.mjs"

/** What leans on Effect's runtime or on its unstable modules, and what opens the fixtures of the stored formats. */
const chosen = [
  "packages/core/test/",
  "packages/testkit/test/Adapter",
  "packages/testkit/test/Link",
  "packages/testkit/test/Simulation",
  "packages/testkit/test/TransportContract",
  "packages/testkit/test/VirtualTime",
  "packages/testkit/test/rules/",
  "packages/testkit/test/transcript/",
  "packages/node/test/cli/Contract",
  "packages/node/test/cli/HostConfig",
  "packages/node/test/cli/Journal",
  "packages/node/test/listeners/Http",
  "packages/node/test/listeners/Mount",
  "packages/node/test/oauth/Tokens",
  "packages/node/test/stores/FileVerdictStore",
  "packages/node/test/transports/contract",
  "test/transports.test.ts",
  "test/types.test.ts"
]

const { values, positionals } = parseArgs({ options: { all: { type: "boolean" } }, allowPositionals: true })
const files = values.all ? [] : positionals.length > 0 ? positionals : chosen

// Effect 4.1 cannot tell a program's own promise from any other wait, as the comment on `VirtualTime.run` says.
const on41 = ["--testNamePattern", "^(?!virtual time stands still while WebCrypto works$)"]

// The tests use @effect/platform-node, which is released with effect, though not with every patch.
const ends = [
  { end: "lowest", effect: lowest, platform: `<=${lowest}` },
  { end: "newest", effect: range, platform: range }
]

for (const { end, effect, platform } of ends) {
  const cwd = snapshot(end)
  const npm = (...args) => run(cwd, "npm", ...args, "--ignore-scripts", "--no-audit")
  // While the lock file holds a version in the range, npm would keep it.
  npm("uninstall", "effect", "@effect/platform-node", "--package-lock-only")
  npm("install", `effect@${effect}`, `@effect/platform-node@${platform}`, "--save-exact")
  const copies = copiesIn(cwd)
  assert.equal(copies.length, 1, `Several copies of effect were installed: ${copies.join(", ")}`)

  console.log(`\n== effect ${copies[0]}, the ${end} of ${range}`)
  const options = ["--silent=true", "--maxWorkers=100%", ...(copies[0].startsWith("4.1.") ? on41 : [])]
  const { status } = spawnSync("npm", ["test", "--", ...options, ...files], { cwd, stdio: "inherit" })
  if (status !== 0) process.exitCode = 1
}
