// Installs the Python peers, then runs each *.test.mjs here, or those that are named. Options go to `node --test`.
import { spawnSync } from "node:child_process"
import { fileURLToPath } from "node:url"
import * as Python from "./Python.mjs"

process.chdir(fileURLToPath(new URL(".", import.meta.url)))
Python.install()

// A variable set in a script's command line would not work on Windows.
if (process.argv.includes("--every-client")) process.env.INTEROP_EVERY_CLIENT = "1"
const given = process.argv.slice(2).filter((word) => word !== "--every-client")
const files = given.some((word) => word.endsWith(".test.mjs")) ? [] : ["*.test.mjs"]
const options = ["--test", "--test-concurrency=1", "--test-timeout=240000", "--test-reporter=spec"]
process.exitCode = spawnSync(process.execPath, [...options, ...given, ...files], { stdio: "inherit" }).status ?? 1
