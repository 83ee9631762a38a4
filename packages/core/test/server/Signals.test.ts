import * as Effect from "effect/Effect"
import * as Logger from "effect/Logger"
import * as Stream from "effect/Stream"
import { Client, Server, type SessionRecord, SessionStore, Transport } from "mcp-negotiate"
import { Link } from "mcp-negotiate/testkit"
import { expect, test } from "vitest"

const changed = "notifications/tools/list_changed"

/** Replicas with these secrets on one store, and what its channel has carried. */
const replicas = Effect.fnUntraced(function* (...secrets: Array<string | undefined>) {
  const records = new Map<string, SessionRecord>()
  const receivers: Array<(text: string) => Effect.Effect<void>> = []
  const carried: Array<string> = []
  const store: SessionStore.SessionStore = {
    create: (id, record) => Effect.sync(() => records.set(id, record).has(id)),
    touch: (id) => Effect.sync(() => records.get(id)),
    update: () => Effect.void,
    remove: (id) => Effect.sync(() => void records.delete(id)),
    replicas: {
      broadcast: (text) => {
        carried.push(text)
        return Effect.forEach(receivers, (receive) => receive(text), { discard: true })
      },
      receive: (onText) => Effect.sync(() => void receivers.push(onText))
    }
  }
  const servers = yield* Effect.forEach(secrets, (secret) =>
    Server.make({
      info: { name: "replica", version: "1" },
      handlers: { "tools/list": () => Effect.succeed({}) },
      secret
    })
  ).pipe(Effect.provideService(SessionStore.SessionStore, store))
  return { servers: servers as [Server.Server, Server.Server], records, carried }
})

test.each([
  ["shared", false],
  [undefined, true]
])("replicas with the secret %s hear each other; their channel shows session ids: %s", (secret, shown) =>
  Effect.gen(function* () {
    const { servers, records, carried } = yield* replicas(secret, secret)
    const client = yield* Effect.provideService(Client.make({ mode: "legacy" }), Transport, Link.http(servers[0]))
    const changes = yield* client.listen({ toolsListChanged: true })
    yield* servers[1].publish(changed)
    expect(yield* Stream.runCollect(Stream.take(changes, 1))).toMatchObject([{ method: changed }])
    expect([...records.keys()].map((id) => carried.join().includes(id))).toEqual([shown])
  }).pipe(Effect.scoped, Effect.runPromise)
)

test.each([
  ["one", "other"],
  ["one", undefined],
  [undefined, "other"]
])("a replica with the secret %s says once that it cannot hear one with %s", async (own, other) => {
  const logs: Array<unknown> = []
  await Effect.gen(function* () {
    const { servers } = yield* replicas(own, other)
    yield* Effect.replicateEffect(servers[1].publish(changed), 2)
  }).pipe(
    Effect.scoped,
    Effect.provide(Logger.layer([Logger.make(({ message }) => logs.push(String(message)))])),
    Effect.runPromise
  )
  expect(logs).toEqual([expect.stringContaining("same secret")])
})
