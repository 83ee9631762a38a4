import { readFileSync } from "node:fs"
import { expect, it } from "vitest"
import { version } from "../src/Version.ts"

it("the version is the one in package.json", () => {
  expect(version).toBe(JSON.parse(readFileSync(new URL("../../../package.json", import.meta.url), "utf8")).version)
})
