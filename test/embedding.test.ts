import { execFile } from "node:child_process"
import { readFileSync } from "node:fs"
import { fileURLToPath } from "node:url"
import { promisify } from "node:util"
import { expect, it } from "vitest"

const pathOf = (path: string) => fileURLToPath(new URL(path, import.meta.url))

it("the built machines load, negotiate and call with ECMAScript's built-ins alone", async () => {
  const example = pathOf("../examples/embedded-pair.ts")
  const args = ["--experimental-vm-modules", pathOf("BareContext.mjs"), example]
  const { stdout } = await promisify(execFile)(process.execPath, args)
  const stated = readFileSync(example, "utf8").replaceAll("\r\n", "\n").split("// Output:\n")[1]
  expect(stdout).toBe(stated?.replaceAll(/^\/\/ /gm, ""))
})
