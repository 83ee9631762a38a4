import * as Arbitrary from "effect/Arbitrary"
import * as Effect from "effect/Effect"
import { describe, expect, test } from "vitest"
import type { JsonObject } from "../../../src/protocol/JsonRpc.ts"
import { known, later, newest, type Revision } from "../../../src/protocol/Revision.ts"
import { arbitrary, kinds, translate, unknownField } from "./Messages.ts"

const unknownValues = (message: JsonObject) => {
  const found = new Set<unknown>()
  JSON.stringify(message, (key, value) => (key === unknownField && found.add(value), value))
  return found
}

describe.each(kinds)("%s", (kind) => {
  const holds = async (from: Revision, law: (message: JsonObject) => boolean) => {
    const result = await Effect.runPromise(Arbitrary.checkEffect(arbitrary(kind, from), law, { runs: 100, seed: kind }))
    expect(Arbitrary.formatCheckFailure(result)).toBeUndefined()
  }

  test.each(known)("written for $version is not even copied for $version", (revision) =>
    holds(revision, (message) => translate[kind](message, revision) === message)
  )

  test("needs no second translation", () =>
    holds(newest, (message) =>
      known.every((revision) => {
        const once = translate[kind](message, revision)
        return translate[kind](once, revision) === once
      })
    ))

  test("is never modified in place", () =>
    holds(newest, (message) => {
      const before = JSON.stringify(message)
      for (const revision of known) translate[kind](message, revision)
      return JSON.stringify(message) === before
    }))

  test("keeps its own unknown field in every revision", () =>
    holds(newest, (message) =>
      known.every((to) => translate[kind](message, to)[unknownField] === message[unknownField])
    ))

  test("keeps unknown fields at every depth, wherever the revision has the object that holds them", () => {
    // These become text or go, whole, in the revisions that lack them.
    const held = (message: JsonObject, { features }: Revision) =>
      JSON.parse(JSON.stringify(message), (key, value) => {
        if (key === "outputSchema" && !features.structuredContent) return undefined
        if (features.samplingTools) return value
        if (value?.type === "tool_result") return { ...value, content: [] }
        return kind === "CreateMessageResult" && key === "content" && value.length > 1 ? [] : value
      })
    return holds(newest, (message) =>
      known.every((revision) => {
        const kept = unknownValues(translate[kind](message, revision))
        return [...unknownValues(held(message, revision))].every((value) => kept.has(value))
      })
    )
  })

  test("is unchanged for a later revision that changed nothing", () =>
    holds(newest, (message) => translate[kind](message, later({ version: "2099-01-01" })) === message))
})
