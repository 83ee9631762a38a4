import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { VirtualTime } from "mcp-negotiate/testkit"
import { expect, test } from "vitest"
import * as WebCrypto from "../../src/runtime/WebCrypto.ts"

test("virtual time waits for the library's cryptography", async () => {
  const digest = WebCrypto.run(() => crypto.subtle.digest("SHA-256", new Uint8Array(4_000_000)))
  const timed = Effect.timeout(Effect.andThen(digest, Clock.currentTimeMillis), 1)
  expect(await Effect.runPromise(VirtualTime.run(timed))).toBe(0)
})
