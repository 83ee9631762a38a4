import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as FetchHttpClient from "effect/http/FetchHttpClient"
import { VirtualTime } from "mcp-negotiate/testkit"
import { expect, test } from "vitest"
import * as RealWork from "../../src/runtime/RealWork.ts"
import * as LazyFetchExchange from "../../src/transports/LazyFetchExchange.ts"

test("virtual time waits for the library's cryptography", async () => {
  const digest = RealWork.run(() => crypto.subtle.digest("SHA-256", new Uint8Array(4_000_000)))
  const timed = Effect.timeout(Effect.andThen(digest, Clock.currentTimeMillis), 1)
  expect(await Effect.runPromise(VirtualTime.run(timed))).toBe(0)
})

test("virtual time waits while the first exchange loads its code", async () => {
  const exchange = LazyFetchExchange.make(Context.make(FetchHttpClient.Fetch, async () => new Response(null)))
  const asked = Effect.scoped(exchange({ url: new URL("http://localhost/mcp"), method: "DELETE", headers: {} }))
  expect(await Effect.runPromise(VirtualTime.run(Effect.timeout(asked, 1)))).toMatchObject({ status: 200 })
})
