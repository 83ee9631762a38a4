// Runs the tests of this folder on Windows Node: natively on Windows, and under Wine elsewhere. Arguments go to `node --test`.
import { spawnSync } from "node:child_process"
import { readdirSync } from "node:fs"
import * as Wine from "./Wine.mjs"

const cwd = import.meta.dirname
const given = process.argv.slice(2)
const files = given.some((word) => word.endsWith(".mjs"))
  ? []
  : readdirSync(cwd).filter((name) => /\.test\./.test(name))
const args = ["--test", "--test-concurrency=2", "--test-reporter=spec", "--test-timeout=600000", ...given, ...files]

process.exitCode =
  process.platform === "win32"
    ? (spawnSync(process.execPath, args, { cwd, stdio: "inherit" }).status ?? 1)
    : await Wine.node(args, cwd)
