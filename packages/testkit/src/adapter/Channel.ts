/** A connection in the shape that the official TypeScript SDKs call a transport. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { type Connection, TransportError } from "mcp-negotiate"
import * as Spec from "../Spec.ts"

/** A stream of parsed messages, in the shape that the official TypeScript SDKs call a transport. */
export interface Channel {
  /** Starts to deliver messages to `onmessage`. */
  start(): Promise<void>
  /** Sends one parsed message. */
  send(message: unknown): Promise<void>
  /** Disconnects. */
  close(): Promise<void>
  /** Set by the subject, and called with each parsed message, which it may take to be of any type. */
  onmessage?<Message extends never>(message: Message): void
  /** TypeScript leaves out type parameters when it compares overloads, so with this one a channel fits each SDK. */
  onmessage?<Message extends never>(message: Message, extra: Message): void
  /** Set by the subject, and called when the channel closes. */
  onclose?(): void
  /** There is no process, but SDK 2 takes a transport for stdio only if it has `pid` and `stderr`. */
  readonly pid?: number | null | undefined
  /** Always null, and there for the same reason as `pid`. */
  readonly stderr?: unknown
}

/** A channel, and the work that feeds it from `start` until either end hangs up. */
export const make = (
  open: Effect.Effect<Connection, unknown, Scope.Scope>,
  run: <A, E>(effect: Effect.Effect<A, E>) => Promise<A>
): [Channel, Effect.Effect<void>] => {
  const [started, opened, closed] = [
    Deferred.makeUnsafe<void>(),
    Deferred.makeUnsafe<Connection, unknown>(),
    Deferred.makeUnsafe<void>()
  ]
  const channel: Channel = {
    start: () => run(Effect.asVoid(Effect.andThen(Deferred.succeed(started, undefined), Deferred.await(opened)))),
    send: (message) => run(Effect.flatMap(Deferred.await(opened), ({ send }) => send(JSON.stringify(message)))),
    close: async () => void Deferred.doneUnsafe(closed, Exit.void),
    pid: null,
    stderr: null
  }
  const feed = Effect.gen(function* () {
    yield* Deferred.await(started)
    yield* Deferred.into(open, opened)
    const messages = Stream.filter(
      Stream.map((yield* Deferred.await(opened)).incoming, Spec.read),
      (it) => it !== undefined
    )
    yield* Stream.runForEach(messages, (message) => Effect.sync(() => channel.onmessage?.(message as never)))
  })
  const ended = Effect.sync(() => {
    Deferred.doneUnsafe(opened, Exit.fail(new TransportError({ kind: "closed", message: "the channel was closed" })))
    channel.onclose?.()
  })
  return [
    channel,
    feed.pipe(Effect.raceFirst(Deferred.await(closed)), Effect.scoped, Effect.ignore, Effect.ensuring(ended))
  ]
}
