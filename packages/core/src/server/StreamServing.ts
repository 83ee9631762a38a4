/** Serves one shared stream. The connection is its own legacy session, and carries modern requests beside it. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import type { SessionRecord } from "../protocol/SessionRecord.ts"
import * as Weight from "../protocol/Weight.ts"
import * as Background from "../runtime/Background.ts"
import * as Log from "../runtime/Log.ts"
import { Roster } from "../runtime/Roster.ts"
import { Intake } from "../services/Intake.ts"
import type { Connection } from "../services/Transport.ts"
import { Account, Claim, overhead } from "./Budget.ts"
import { Outbox } from "./Outbox.ts"
import { type Outgoing, refusalOf, textFor } from "./Outgoing.ts"
import * as Pacing from "./Pacing.ts"
import * as Reading from "./Reading.ts"
import * as Router from "./Router.ts"
import { forSession } from "./Sessions.ts"
import type { Source } from "./Source.ts"
import type { State } from "./State.ts"

/** How long to wait for one more response after the client has stopped sending, as when requests are piped in. */
const graceMs = 5000

const notificationsIn = (parsed: JsonRpc.Parsed): number =>
  parsed._tag === "Batch" ? parsed.items.filter(notificationsIn).length : Number(parsed._tag === "Notification")

/** Counts a frame while it waits to be parsed. */
const whileHolding = (account: Account, frame: JsonRpc.Frame, wait: Effect.Effect<void>): Effect.Effect<void> =>
  Effect.acquireUseRelease(
    Effect.sync(() => new Claim(account, typeof frame === "string" ? Weight.ofText(frame) : 0)),
    () => wait,
    (claim) => Effect.sync(() => claim.release())
  )

/** A stream that is being served. */
export interface Served {
  /** Starts to handle frames, and waits while the client must be held back. Only one call may run at a time. */
  readonly take: (frames: ReadonlyArray<JsonRpc.Frame>, from?: Pick<Source, "claims" | "posted">) => Effect.Effect<void>
  /** Waits for the last responses, once the client has stopped sending. */
  readonly finish: Effect.Effect<void>
  /** Waits until nothing more can be sent to the client. */
  readonly gone: Effect.Effect<void>
}

/** Serves a stream that the budget has let in, until the scope closes. `own` is what it holds, and is released then. */
export const open = Effect.fnUntraced(function* (
  state: State,
  connection: Pick<Connection, "send">,
  own: Claim,
  caller?: string
): Effect.fn.Return<Served, never, Scope.Scope> {
  const { limits } = state
  const { account, bytes: base } = own
  const outbox = new Outbox(account)
  yield* Effect.addFinalizer(() => Effect.sync(() => [own, outbox.claim].forEach((claim) => claim.release())))
  const id = crypto.randomUUID()
  yield* Effect.addFinalizer(() => state.backend.ended(id))
  const fork = yield* Background.make()
  const unsentBytes = Math.min(2 * limits.messageBytes, state.budget.limit / 4)
  const gone = yield* Deferred.make<void>()
  const working = new Roster<Fiber.Fiber<void>, undefined>()
  let isClosed = false
  yield* Effect.addFinalizer(() => {
    isClosed = true
    return Fiber.interruptAll([...working.entries.keys()])
  })
  let version = state.oldest
  /** The notifications that are still being handled. */
  let hearing = 0
  let record: SessionRecord | undefined
  /** The session that an `initialize` still in flight would replace. */
  let replaced: SessionRecord | undefined
  let listener: Fiber.Fiber<void> | undefined

  const hangUp = (): Effect.Effect<void> => Effect.asVoid(Deferred.succeed(gone, undefined))

  const write = (text: string): Effect.Effect<void> => Effect.catch(connection.send(text), hangUp)
  const send = (text: string): Effect.Effect<void> => outbox.send(text, write)

  const keep = (latest: SessionRecord | undefined): void => {
    record = latest
    own.set(base + (record === undefined ? 0 : Weight.ofKept(record)))
  }

  const listening = Effect.flatMap(
    state.subscribers.serve({
      group: id,
      address: id,
      account,
      send,
      select: (change, isAddressed) => forSession(state, record, change, isAddressed)
    }),
    (end) => (end === "dismissed" ? Effect.void : hangUp())
  )

  const shared: Source = {
    sessions: { ...state.config, stateless: false },
    headers: undefined,
    caller,
    id,
    send,
    account,
    overhead: overhead.streamRequest,
    keepOpen: undefined,
    speaks: (spoken) => void (version = spoken),
    load: () => Effect.succeed(record),
    open: (opened) =>
      Effect.sync(() => {
        listener ??= fork(listening)
        replaced = record
        keep(opened)
        return true
      }),
    settle: (isKept) =>
      Effect.sync(() => {
        if (!isKept) keep(replaced)
        replaced = undefined
      }),
    update: (change) => Effect.sync(() => keep(record && change(record)))
  }

  const respond = (outgoing: Outgoing, claim: Claim): Effect.Effect<void> => {
    claim.set(0)
    return outgoing.owed ? send(textFor(outgoing, record?.version ?? version)) : Effect.void
  }

  const take: Served["take"] = Effect.fnUntraced(function* (frames, from) {
    const source = from === undefined ? shared : { ...shared, ...from }
    let started = 0
    for (const frame of frames) {
      // While a message's worth of responses is waiting for a reader, no further request is read.
      if (outbox.claim.bytes > unsentBytes) yield* whileHolding(account, frame, outbox.below(unsentBytes))
      const claim = new Claim(account)
      const parsed = Reading.read(state, frame, claim, overhead.streamRequest)
      const fiber = state.fork(
        Effect.flatMap(Router.handle(state, parsed, source, claim), (last) => respond(last, claim))
      )
      if (fiber.pollUnsafe() !== undefined) {
        claim.release()
        continue
      }
      working.set(fiber, undefined)
      // A request is not answered until its response has been sent.
      state.inFlight.hold(fiber, claim)
      const notifications = notificationsIn(parsed)
      hearing += notifications
      fiber.addObserver(() => {
        working.delete(fiber)
        hearing -= notifications
      })
      if (isClosed) fiber.interruptUnsafe()
      // Requests are refused past their limit. Notifications cannot be, so they hold up the stream instead.
      if (notifications > 0 && hearing > limits.inFlight) yield* Fiber.await(fiber)
      const pause = Pacing.after(++started)
      if (pause !== undefined) yield* pause
    }
  })

  const lingering: Effect.Effect<void> = Effect.suspend(() => {
    const before = working.entries.size
    return Effect.flatMap(Effect.timeoutOption(Fiber.awaitAll([...working.entries.keys()]), graceMs), () => {
      if (working.entries.size === 0) return Effect.void
      if (working.entries.size < before) return lingering
      const warning = `The client's input ended and no reply went out for ${graceMs / 1000} s. Left unanswered: ${before}.`
      return Fiber.join(state.fork(Log.warning(warning)))
    })
  })

  const finish = Effect.suspend(() => {
    state.questions.abandon(id)
    state.subscribers.dismiss(({ group }) => group === id)
    return lingering
  })

  return { take, finish, gone: Deferred.await(gone) }
})

const admitted = Effect.fnUntraced(function* (state: State, connection: Connection, own: Claim) {
  const { take, finish, gone } = yield* open(state, connection, own)
  const reading = Stream.runForEachArray(connection.incoming, (frames) => take(frames)).pipe(
    Effect.provideService(Intake, Reading.fromClient(own.account)),
    Effect.andThen(finish)
  )
  yield* Effect.raceFirst(Effect.ignore(reading), gone)
}, Effect.scoped)

/** Serves a connection, or tells it that there is no room and leaves it to be closed. */
export const serve = (state: State, connection: Connection): Effect.Effect<void> =>
  Effect.suspend(() => {
    const { budget } = state
    const { address } = connection
    const own = new Claim(address === undefined ? new Account(budget) : budget.accountOf(undefined, address))
    const refusal = own.resize(overhead.connection, "work")
    if (refusal === undefined) return admitted(state, connection, own)
    return Effect.ignore(connection.send(textFor(refusalOf(null, refusal), state.oldest)))
  })
