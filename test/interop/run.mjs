// Installs the Python peers, then runs each *.test.mjs here, or those that are named. Options go to `node --test`.
import { spawnSync } from "node:child_process"
import { fileURLToPath } from "node:url"
import * as Python from "./Python.mjs"

process.chdir(fileURLToPath(new URL(".", import.meta.url)))
Python.install()

const given = process.argv.slice(2)
const files = given.some((word) => word.endsWith(".test.mjs")) ? [] : ["*.test.mjs"]
const options = ["--test", "--test-concurrency=1", "--test-timeout=240000", "--test-reporter=spec"]
process.exitCode = spawnSync(process.execPath, [...options, ...given, ...files], { stdio: "inherit" }).status ?? 1
