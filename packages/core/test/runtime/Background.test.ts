import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import { expect, test } from "vitest"
import * as Background from "../../src/runtime/Background.ts"

const owner = () => {
  const scope = Scope.makeUnsafe()
  const fork = Effect.runSync(Scope.provide(Background.make(), scope))
  const ended = []
  const start = (name) => fork(Effect.onInterrupt(Effect.never, () => Effect.sync(() => ended.push(name))))
  return { fork, start, ended, close: Scope.close(scope, Exit.void) }
}

test("closing interrupts the fibers that still run, newest first, however many have come and gone", async () => {
  const { fork, start, ended, close } = owner()
  for (let count = 0; count < 5000; count++) {
    if (count % 2000 === 0) start(count)
    fork(Effect.never).interruptUnsafe()
  }
  await Effect.runPromise(close)
  expect(ended).toEqual([4000, 2000, 0])
})

test("a fiber that starts after closing is interrupted at once", async () => {
  const { start, ended, close } = owner()
  await Effect.runPromise(close)
  start("late")
  expect(ended).toEqual(["late"])
})

test("a fiber can close its own owner", async () => {
  const { fork, start, ended, close } = owner()
  start("other")
  const closer = fork(Effect.andThen(Effect.yieldNow, Effect.as(close, "closed")))
  expect(await new Promise((resolve) => closer.addObserver(resolve))).toEqual(Exit.succeed("closed"))
  expect(ended).toEqual(["other"])
})
