import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import { Client, Server, Transport } from "mcp-negotiate"
import { Link, VirtualTime } from "mcp-negotiate/testkit"
import { describe, expect, it, onTestFinished, vi } from "vitest"

const run = <A, E>(effect: Effect.Effect<A, E>, options?: VirtualTime.Options) =>
  Effect.runPromise(VirtualTime.run(effect, options))

describe("virtual time", () => {
  it("jumps to each timer in turn, however far", async () => {
    const at = (hours: number) => Effect.delay(Clock.currentTimeMillis, `${hours} hours`)
    expect(await run(Effect.all([at(20), at(1)], { concurrency: 2 }))).toEqual([72_000_000, 3_600_000])
  })

  it("lets a promise settle before a timeout fires", async () => {
    const promised = Effect.promise(async () => await Promise.resolve("settled"))
    expect(await run(Effect.timeout(Effect.andThen(promised, promised), 1))).toBe("settled")
  })

  it("stands still while WebCrypto works", async () => {
    const digest = Effect.promise(() => crypto.subtle.digest("SHA-256", new Uint8Array(4_000_000)))
    expect(await run(Effect.timeout(Effect.andThen(digest, Clock.currentTimeMillis), 1))).toBe(0)
  })

  it.each([Link.stream, Link.http])(
    "sets no real timer while a client and a server wait for each other",
    async (link) => {
      const timers = vi.spyOn(globalThis, "setTimeout")
      onTestFinished(() => timers.mockRestore())
      const handlers = { slow: () => Effect.delay(Effect.succeed({}), 1000) }
      const call = Effect.gen(function* () {
        const server = yield* Server.make({ info: { name: "slow", version: "1" }, handlers })
        const client = yield* Effect.provideService(Client.make(), Transport, link(server))
        yield* client.request("slow")
        return yield* Clock.currentTimeMillis
      })
      expect(await run(Effect.scoped(call))).toBe(1000)
      expect(timers).not.toHaveBeenCalled()
    }
  )

  it("reports a deadlock with its time, and runs the finalizers", async () => {
    let released = false
    const stuck = Effect.ensuring(
      Effect.delay(Effect.never, 5),
      Effect.sync(() => (released = true))
    )
    await expect(run(stuck)).rejects.toMatchObject({ _tag: "Deadlock", atMs: 5 })
    expect(released).toBe(true)
  })

  it("gives up on timers that never run out, and on fibers that never rest", async () => {
    await expect(run(Effect.forever(Effect.sleep(1000)), { horizon: "1 minute" })).rejects.toThrow(/horizon/)
    await expect(run(Effect.forever(Effect.yieldNow))).rejects.toThrow(/time never passes/)
  })

  it("draws the same random numbers for the same seed", async () => {
    const draw = (seed: number) => run(Random.next, { seed })
    expect(await draw(1)).toBe(await draw(1))
    expect(await draw(1)).not.toBe(await draw(2))
  })
})
