import { expect, test } from "vitest"
import { find, known, type Revision } from "../../../src/protocol/Revision.ts"
import * as Capabilities from "../../../src/protocol/translate/Capabilities.ts"

const all = { elicitation: { form: {}, url: {} }, sampling: { tools: {} }, roots: { listChanged: true }, tasks: {} }

test.each([
  ["2025-03-26", { sampling: {}, roots: all.roots }],
  ["2025-06-18", { elicitation: {}, sampling: {}, roots: all.roots }],
  ["2025-11-25", all],
  ["2026-07-28", { elicitation: all.elicitation, sampling: all.sampling, roots: {} }]
])("a client declares to %s only what that revision has", (version, declared) =>
  expect(Capabilities.client(all, find(version) as Revision)).toEqual(declared)
)

test("a client that takes only URLs does not promise forms to a revision without modes", () =>
  expect(Capabilities.client({ elicitation: { url: {} } }, find("2025-06-18") as Revision)).toEqual({}))

test.each(known)("extensions are declared in $version", (revision) => {
  const capabilities = { extensions: { "com.example/a": {} } }
  expect(Capabilities.client(capabilities, revision)).toBe(capabilities)
  expect(Capabilities.server(capabilities, revision)).toBe(capabilities)
})

test.each([
  ["elicitation/create", {}, { elicitation: {} }, undefined],
  ["elicitation/create", {}, { elicitation: { url: {} } }, { elicitation: { form: {} } }],
  ["elicitation/create", { mode: "url" }, { elicitation: {} }, { elicitation: { url: {} } }],
  ["sampling/createMessage", {}, { sampling: null }, { sampling: {} }],
  ["sampling/createMessage", { tools: [] }, { sampling: {} }, { sampling: { tools: {} } }],
  ["roots/list", {}, Capabilities.impliedBy(["roots/list", "example/ask"]), undefined]
])("asking %s %j of a client with %j lacks %j", (method, params, declared, gap) =>
  expect(Capabilities.missing(Capabilities.neededFor({ method, params }), declared)).toEqual(gap)
)

test("a needed list is met by a longer one, and a needed flag only by itself", () => {
  const needed = { ui: { types: ["a"], live: true } }
  expect(Capabilities.missing(needed, { ui: { types: ["b", "a"], live: false } })).toEqual({ ui: { live: true } })
})

test("the mutual extensions are those that both declare, with their settings", () => {
  const theirs = { extensions: { a: { n: 2 }, c: {}, constructor: {} } }
  expect(Capabilities.mutualExtensions({ extensions: { a: { n: 1 }, b: {} } }, theirs)).toEqual({ a: { n: 2 } })
  expect(Capabilities.mutualExtensions({}, theirs)).toEqual({})
})
