import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { describe, expect, it } from "vitest"
import * as Backlog from "../../src/runtime/Backlog.ts"

const make = Backlog.make({ backlog: 4, messageBytes: 100 }, (size: number) => size)

describe("a backlog", () => {
  it.for([
    [1, 4],
    [50, 2],
    [1000, 1]
  ] as const)("of items of size %i holds %i, and has room again once they are read", ([size, held]) =>
    Effect.runPromise(
      Effect.gen(function* () {
        const { offer, stream } = yield* make
        const offerNow = (item: number) =>
          Effect.raceFirst(Effect.as(offer(item), true), Effect.as(Effect.yieldNow, false))
        expect((yield* Effect.replicateEffect(offerNow(size), 10)).filter(Boolean)).toHaveLength(held)
        yield* Stream.runDrain(Stream.take(stream, held))
        expect(yield* offerNow(size)).toBe(true)
      }).pipe(Effect.scoped)
    )
  )

  it("lets a waiting writer go when its reader leaves", () =>
    Effect.runPromise(
      Effect.gen(function* () {
        const scope = yield* Scope.make()
        const { offer } = yield* Scope.provide(make, scope)
        const writer = yield* Effect.forkChild(Effect.replicateEffect(offer(100), 3), { startImmediately: true })
        expect(writer.pollUnsafe()).toBeUndefined()
        yield* Scope.close(scope, Exit.void)
        yield* Fiber.join(writer)
      })
    ))
})
