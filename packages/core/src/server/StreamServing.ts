/** Serves one shared stream. The connection is its own legacy session, and carries modern requests beside it. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Stream from "effect/Stream"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import type { SessionRecord } from "../protocol/SessionRecord.ts"
import * as Background from "../runtime/Background.ts"
import type { Connection } from "../services/Transport.ts"
import type { Outgoing } from "./Outgoing.ts"
import * as Router from "./Router.ts"
import { forSession } from "./Sessions.ts"
import type { Source } from "./Source.ts"
import type { State } from "./State.ts"

/** How long to wait for one more response after the client has stopped sending, as when requests are piped in. */
const graceMs = 5000

/** What a waiting message is taken to cost beyond its text. */
const overheadBytes = 2048

const notificationsIn = (parsed: JsonRpc.Parsed): number =>
  parsed._tag === "Batch" ? parsed.items.filter(notificationsIn).length : Number(parsed._tag === "Notification")

export const serve: (state: State, connection: Connection, caller?: string) => Effect.Effect<void> = Effect.fnUntraced(
  function* (state: State, connection: Connection, caller?: string) {
    const { limits } = state
    const id = crypto.randomUUID()
    yield* Effect.addFinalizer(() => state.backend.ended(id))
    const fork = yield* Background.make()
    const gone = yield* Deferred.make<void>()
    const working = new Set<Fiber.Fiber<void>>()
    const room = Latch.makeUnsafe(true)
    let unsent = 0
    /** The notifications that are still being handled. */
    let hearing = 0
    let record: SessionRecord | undefined
    /** The session that an `initialize` still in flight would replace. */
    let replaced: SessionRecord | undefined
    let listener: Fiber.Fiber<void> | undefined

    const hangUp = (): Effect.Effect<void> => Effect.asVoid(Deferred.succeed(gone, undefined))

    // While a message's worth of responses is waiting for a reader, no further request is read.
    const send = (text: string): Effect.Effect<void> =>
      Effect.suspend(() => {
        const cost = text.length + overheadBytes
        if ((unsent += cost) > limits.messageBytes) room.closeUnsafe()
        return Effect.onExit(Effect.catch(connection.send(text), hangUp), () => {
          if ((unsent -= cost) <= limits.messageBytes) room.openUnsafe()
          return Effect.void
        })
      })

    const listening = Effect.flatMap(
      state.subscribers.serve({
        group: id,
        address: id,
        send,
        select: (change, isAddressed) => Effect.succeed(forSession(state, record, change, isAddressed))
      }),
      (end) => (end === "cut" ? hangUp() : Effect.void)
    )

    const source: Source = {
      sessions: { ...state.config, stateless: false },
      headers: undefined,
      caller,
      id,
      send,
      load: () => Effect.succeed(record),
      open: (opened) =>
        Effect.sync(() => {
          listener ??= fork(listening)
          replaced = record
          record = opened
          return true
        }),
      settle: (keep) => Effect.sync(() => void (record = keep ? record : replaced)),
      update: (change) => Effect.sync(() => void (record &&= change(record)))
    }

    const respond = ({ text, owed }: Outgoing): Effect.Effect<void> => (owed ? send(text) : Effect.void)

    const onFrames = Effect.fnUntraced(function* (frames: ReadonlyArray<JsonRpc.Frame>) {
      for (const frame of frames) {
        if (unsent > limits.messageBytes) yield* room.await
        const parsed = state.codec.parse(frame, limits)
        const fiber = fork(Effect.flatMap(Router.handle(state, parsed, source), respond))
        if (fiber.pollUnsafe() !== undefined) continue
        working.add(fiber)
        // A request is not answered until its response has been sent.
        state.inFlight.hold(fiber)
        const notifications = notificationsIn(parsed)
        hearing += notifications
        fiber.addObserver(() => {
          working.delete(fiber)
          hearing -= notifications
        })
        // Requests are refused past their limit. Notifications cannot be, so they hold up the stream instead.
        if (notifications > 0 && hearing > limits.inFlight) yield* Fiber.await(fiber)
      }
    })

    const lingering: Effect.Effect<void> = Effect.suspend(() => {
      const before = working.size
      return Effect.flatMap(Effect.timeoutOption(Fiber.awaitAll([...working]), graceMs), () => {
        if (working.size === 0) return Effect.void
        if (working.size < before) return lingering
        const warning = `The client's input ended and no reply went out for ${graceMs / 1000} s. Left unanswered: ${before}.`
        return Fiber.join(state.fork(Effect.logWarning(warning)))
      })
    })

    const finish = Effect.suspend(() => {
      state.questions.abandon(id)
      state.subscribers.dismiss(({ group }) => group === id)
      return lingering
    })

    const reading = Effect.andThen(Stream.runForEachArray(connection.incoming, onFrames), finish)
    yield* Effect.raceFirst(Effect.ignore(reading), Deferred.await(gone))
  },
  Effect.scoped
)
