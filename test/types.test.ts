import { spawnSync } from "node:child_process"
import { fileURLToPath } from "node:url"
import { expect, it } from "vitest"

const path = (relative: string) => fileURLToPath(new URL(relative, import.meta.url))

it.for(["false", "true"])("the programs in types/ compile, with exactOptionalPropertyTypes %s", (exact) => {
  const args = [path("../node_modules/typescript/bin/tsc"), "-p", path("types"), "--exactOptionalPropertyTypes", exact]
  expect(spawnSync(process.execPath, args, { encoding: "utf8" })).toMatchObject({ status: 0, stdout: "" })
})
