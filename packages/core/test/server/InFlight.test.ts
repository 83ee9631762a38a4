import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Latch from "effect/Latch"
import * as Scope from "effect/Scope"
import { describe, expect, test } from "vitest"
import { _meta, batching, cancel, initialize, quiet, refusal, request, run, serverOf, streamOf } from "./Raw.ts"

/** Handlers that wait until `go` opens, and note whether they were stopped first. */
const held = () => {
  const [go, stopped] = [Latch.makeUnsafe(), [] as Array<unknown>]
  const hold = ({ n }: { n?: unknown }) =>
    Effect.onInterrupt(Effect.as(go.await, { n }), () => Effect.sync(() => void stopped.push(n)))
  return { go, stopped, handlers: { hold } }
}

describe("a request on a stream", () => {
  test("runs with the services of its server, and not those of its connection", () =>
    run(function* () {
      const Place = Context.Reference("Place", { defaultValue: () => "nowhere" })
      const made = serverOf({ handlers: { where: () => Effect.map(Place, (place) => ({ place })) } })
      const server = yield* Effect.provideService(made, Place, "server")
      const { send } = yield* Effect.provideService(streamOf(server), Place, "connection")
      expect(yield* send(request(1, "where", { _meta }))).toMatchObject([{ result: { place: "server" } }])
    }))

  test.for(["server", "connection"])("is stopped by the time that its %s has closed", (closing) =>
    run(function* () {
      const { stopped, handlers } = held()
      const scopes = { server: yield* Scope.make(), connection: yield* Scope.make() }
      const server = yield* Scope.provide(serverOf({ handlers }), scopes.server)
      const stream = yield* Scope.provide(streamOf(server), scopes.connection)
      yield* stream.send(request(1, "hold", { n: 1, _meta }), request(2, "hold", { n: 2, _meta }))
      yield* Scope.close(closing === "server" ? scopes.server : scopes.connection, Exit.void)
      expect([new Set(stopped), stream.messages]).toEqual([new Set([1, 2]), []])
      for (const scope of Object.values(scopes)) yield* Scope.close(scope, Exit.void)
    })
  )

  test("is out of flight once it has its response, though that waits for the reader", () =>
    run(function* () {
      const stream = yield* streamOf(yield* serverOf({ limits: { inFlight: 1 } }))
      yield* stream.reading.close
      yield* stream.send(request(1, "echo", { _meta }), cancel(1), request(2, "echo", { _meta }))
      yield* Effect.andThen(stream.reading.open, quiet)
      expect(stream.messages).toMatchObject([
        { id: 1, result: {} },
        { id: 2, result: {} }
      ])
    }))

  test("fails alone in its batch when its result cannot be read", () =>
    run(function* () {
      const unreadable = Object.defineProperty({}, "isError", { get: () => JSON.parse("{") })
      const stream = yield* streamOf(yield* serverOf({ handlers: { odd: () => Effect.succeed(unreadable) } }))
      yield* stream.send(initialize(batching))
      const replies = yield* stream.send([request(1, "odd"), request(2, "echo", { n: 2 })])
      expect(replies).toMatchObject([[refusal(-32603), { result: { n: 2 } }]])
    }))

  test("is cancelled alone when it is an item of a batch", () =>
    run(function* () {
      const { go, stopped, handlers } = held()
      const stream = yield* streamOf(yield* serverOf({ handlers }))
      yield* stream.send(initialize(batching))
      yield* stream.send([1, 2, 3].map((n) => request(n, "hold", { n })))
      yield* stream.send(cancel(2))
      yield* Effect.andThen(go.open, quiet)
      expect(stopped).toEqual([2])
      expect(stream.messages.slice(1)).toMatchObject([[{ result: { n: 1 } }, { result: { n: 3 } }]])
    }))
})
