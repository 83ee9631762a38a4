/** One transport in the official SDK's shape as a `Connection`, from its `start` to its `close`. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { fieldsOf, quote } from "../protocol/Envelope.ts"
import * as Log from "../runtime/Log.ts"
import { type Connection, TransportError } from "../services/Transport.ts"
import * as PushQueue from "../transports/PushQueue.ts"
import type { ChannelLike } from "./ChannelLike.ts"
import * as ChannelRequests from "./ChannelRequests.ts"
import { attempt } from "./Crossing.ts"

/** The SDK's stdio client takes up to four seconds to end its process. */
const closeGraceMs = 5000

/** A transport reports each line that it cannot parse, so a peer could otherwise flood the log. */
const reportedErrors = 10

/** What was thrown may be anything. It may repeat a peer's text, in which servers quote the session id. */
export const describe = (cause: unknown, session?: string): string => {
  const message = Predicate.hasProperty(cause, "message") ? cause.message : cause
  const text = Predicate.isObjectKeyword(message) ? "an object with no message" : String(message)
  return Log.escape(quote(session ? text.replaceAll(session, "[session]") : text))
}

export const unreachable = (message: string): TransportError => new TransportError({ kind: "unreachable", message })

/** Stands in for a message that JSON cannot hold. It is invalid under the same id, so that its call fails at once. */
const spoiled = (message: unknown): string | undefined => {
  const { id, method } = fieldsOf(message)
  if (typeof id !== "string" && typeof id !== "number") return undefined
  return JSON.stringify({ jsonrpc: "2.0", id, ...(typeof method === "string" ? { method, params: 0 } : { result: 0 }) })
}

const isRequest = (message: unknown): boolean => Predicate.isObject(message) && "id" in message && "method" in message

/** Starts the transport, and closes it with the scope. `onEnd` is told why the connection ended. */
export const open: (
  transport: ChannelLike,
  maxBytes: number,
  onEnd: (error: TransportError) => void
) => Effect.Effect<Connection, TransportError, Scope.Scope> = Effect.fnUntraced(function* (transport, maxBytes, onEnd) {
  const fork = Effect.runForkWith(yield* Effect.context())
  const ended = Deferred.makeUnsafe<never, TransportError>()
  const turn = Semaphore.makeUnsafe(1)
  let isOver = false
  let closing: Promise<unknown> | undefined
  let reported = 0

  const explain = (what: string, cause: unknown): string => `${what}: ${describe(cause, transport.sessionId)}`

  const warn = (what: string, cause: unknown): void => {
    if (++reported > reportedErrors) return
    const last = reported === reportedErrors ? " (further errors are not reported)" : ""
    fork(Log.warning(explain(what, cause) + last))
  }

  // Such a transport closes both ways at once. The stream fails, so that a server does not stay to finish its replies.
  const end = (error: TransportError): void => {
    if (isOver) return
    isOver = true
    onEnd(error)
    queue.end(error)
    Deferred.doneUnsafe(ended, Effect.fail(error))
  }
  const endAs = (message: string): void => end(new TransportError({ kind: "closed", message }))

  const close = (): Promise<unknown> =>
    (closing ??= Promise.resolve()
      .then(() => transport.close())
      .catch((cause: unknown) => fork(Log.warning(explain("The transport's close failed", cause)))))

  const queue = PushQueue.make(maxBytes, {
    taken: () => {},
    overflow: (error) => {
      end(error)
      void close()
    }
  })
  const requests = ChannelRequests.make(transport, () => endAs("a request's stream ended before its response"))

  yield* Effect.addFinalizer(() => {
    endAs("the connection was closed")
    return Effect.timeoutOrElse(Effect.interruptible(Effect.promise(close)), {
      duration: closeGraceMs,
      orElse: () => Log.warning(`The transport's close did not finish in ${closeGraceMs / 1000} s.`)
    })
  })

  /** The transport calls us from its own events, where a throw could end the process. */
  const guarded = (name: string, call: () => unknown): void => {
    const report = (cause: unknown): void => warn(`The transport's ${name} failed`, cause)
    try {
      const result = call()
      if (Predicate.isPromiseLike(result)) result.then(undefined, report)
    } catch (cause) {
      report(cause)
    }
  }

  const textOf = (message: unknown): string | undefined => {
    try {
      return JSON.stringify(message) ?? ""
    } catch (cause) {
      warn("The transport delivered a message that is not JSON", cause)
      return spoiled(message)
    }
  }

  const start = (): unknown => {
    const { onmessage, onerror } = transport
    let { onclose } = transport
    transport.onmessage = (message, extra) => {
      if (isOver) return
      const text = textOf(message)
      guarded("setProtocolVersion", () => requests.heard(message))
      if (text !== undefined) queue.push(text)
      guarded("onmessage", () => onmessage?.call(transport, message, extra))
    }
    transport.onerror = (error) => {
      if (!isOver) warn("The transport reported an error", error)
      guarded("onerror", () => onerror?.call(transport, error))
    }
    transport.onclose = () => {
      // Our `close` after the peer's leaving makes many transports report again.
      const theirs = onclose
      onclose = undefined
      endAs("the transport closed")
      guarded("onclose", () => theirs?.call(transport))
    }
    return transport.start()
  }

  // A transport that closes may never settle its `start`. One that also rejects has the better reason, hence the yield.
  yield* Effect.raceFirst(
    Effect.mapError(attempt(start), (cause) => unreachable(explain("the transport did not start", cause))),
    Effect.andThen(Effect.ignore(Deferred.await(ended)), Effect.yieldNow)
  ).pipe(Effect.tapError((error) => Effect.sync(() => end(error))))

  /** Never rejects. Nothing tells whether the message had left, so a failure is never `unreachable`. */
  const hand = async (message: unknown): Promise<void> => {
    if (isOver) return
    await requests.send(message).catch((cause: unknown) => endAs(explain("the transport's send failed", cause)))
  }

  const send = Effect.fnUntraced(function* (text: string) {
    const message = yield* Effect.try({
      try: (): unknown => JSON.parse(text),
      catch: () => unreachable("this transport carries only JSON")
    })
    let sent = Promise.resolve()
    yield* turn.withPermit(
      Effect.suspend(() => {
        sent = hand(message)
        // The `send` of a request may last until its response, as on HTTP, so the next message does not wait for it.
        return isRequest(message) ? Effect.void : Effect.promise(() => sent)
      })
    )
    yield* Effect.promise(() => sent)
    if (isOver) yield* Deferred.await(ended)
  })

  return { incoming: queue.frames, send: (text) => Effect.raceFirst(send(text), Deferred.await(ended)) }
})
