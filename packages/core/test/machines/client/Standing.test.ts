import { Agreement } from "mcp-negotiate/machines"
import { Explorer } from "mcp-negotiate/testkit"
import { isDeepStrictEqual } from "node:util"
import { expect, test } from "vitest"
import { standing } from "../../../src/machines/client/agreement/Moves.ts"

test("in every state, the standing agreement is what the machine would deliver to a wish for the description", () => {
  const call = -1
  const strays: Array<Agreement.State> = []
  let compared = 0
  Explorer.agreement((before, event) => {
    const step = Agreement.step(before, event)
    const agreed = standing(step.state)
    if (agreed === undefined) return step
    compared++
    const { state, commands } = Agreement.step(step.state, { _tag: "Request", call, wish: { described: true } })
    if (!isDeepStrictEqual([state, commands], [step.state, [{ _tag: "Deliver", call, agreed }]])) strays.push(state)
    return step
  })
  expect(compared).toBeGreaterThan(0)
  expect(strays.slice(0, 1)).toEqual([])
}, 120_000)
