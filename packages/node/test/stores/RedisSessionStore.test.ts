// What needs no Redis. The rest is in test/replicas.
import * as Effect from "effect/Effect"
import { RedisSessionStore } from "mcp-negotiate/node"
import { execFileSync } from "node:child_process"
import { expect, it } from "vitest"

it.for(["", "127.0.0.1:6379", "http://:hunter2@127.0.0.1", "redis://:hunter2@127.0.0.1/zero", "redis:"])(
  "refuses the URL %j, and does not repeat it",
  async (url) => {
    const error = await Effect.runPromise(Effect.scoped(RedisSessionStore.make(url))).catch((failure) => failure)
    expect(error).toBeInstanceOf(RangeError)
    expect(error.message).not.toContain("hunter2")
  }
)

it("importing the package does not load the Redis client", () => {
  const program = `
    import { createRequire } from "node:module"
    const loaded = () => Object.keys(createRequire(process.cwd() + "/").cache).some((path) => path.includes("@redis"))
    await import("mcp-negotiate/node")
    const before = loaded()
    await import("@redis/client")
    console.log(JSON.stringify([before, loaded()]))`
  expect(JSON.parse(String(execFileSync(process.execPath, ["--input-type=module", "-e", program])))).toEqual([
    false,
    true
  ])
})
