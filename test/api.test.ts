import { fileURLToPath } from "node:url"
import { describe, expect, it } from "vitest"
import manifest from "../package.json" with { type: "json" }
import { anonymous } from "../packages/core/src/client/RequestEncoder.ts"
import * as Surface from "./api/Surface.ts"

describe.each(Surface.read(fileURLToPath(new URL("..", import.meta.url))))(
  "$name",
  ({ name, report, undocumented }) => {
    it("is as its report says; after a change that breaks no user, run `npm run api`", () =>
      expect(report).toMatchFileSnapshot(`../api/${name.split("/")[1] ?? "core"}.md`))

    it("has a doc comment on every export and on every member of an interface that it reaches", () => {
      expect(undocumented).toEqual([])
    })
  }
)

it("a client with no info of its own gives the package's name and version", () => {
  expect(anonymous).toEqual({ name: manifest.name, version: manifest.version })
})
