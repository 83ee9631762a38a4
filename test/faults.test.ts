/** `npm run test:faults` shows that the laws catch each fault. This only keeps the faults fit to be planted. */
import { expect, it } from "vitest"
import { faults, modulesOf } from "./faults/Faults.mjs"

it.for(faults)("the $side fault $name still applies", (fault) => {
  expect(modulesOf(fault).size).toBeGreaterThan(0)
})

it("no two faults share a name", () => {
  const names = faults.map(({ name }) => name)
  expect(names).toEqual([...new Set(names)])
})

it.for([
  ["is missing", "no such code", /has it 0 times/],
  ["is not unique", "export const", /has it [1-9]\d* times/]
] as const)("an anchor that %s is an error", ([, anchor, message]) => {
  const edits = [{ file: "protocol/Wording.ts", anchor, replacement: "" }]
  expect(() => modulesOf({ name: "adrift", edits })).toThrow(message)
})
