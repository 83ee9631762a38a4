/** One connection of a stream transport: it matches responses to requests by id, and reports how the stream ended. */
import * as Cause from "effect/Cause"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Stream from "effect/Stream"
import type { Answer } from "../machines/client/Answer.ts"
import { answerOf, numberOf, readReply, unreadableOf } from "../machines/client/Evidence.ts"
import { quote } from "../protocol/Envelope.ts"
import type { Fault } from "../protocol/Fault.ts"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import type { Limits } from "../protocol/Limits.ts"
import type { Fork } from "../runtime/Background.ts"
import * as Log from "../runtime/Log.ts"
import { Roster } from "../runtime/Roster.ts"
import { Intake } from "../services/Intake.ts"
import { type Connection, type StreamTransport, TransportError } from "../services/Transport.ts"
import * as Wait from "../runtime/Wait.ts"
import type { Inbox } from "./Inbox.ts"
import * as Renewing from "./Renewing.ts"
import { cancellation, type Outgoing, type Terms, type Channel } from "./Channel.ts"

export interface StreamChannel extends Channel {
  readonly isOpen: () => boolean
  readonly transport: StreamTransport
  /** Returns once no call is waiting for its answer. */
  readonly idle: Effect.Effect<void>
  /** Disconnects, and returns when the peer is gone. */
  readonly close: Effect.Effect<void>
}

export interface Hooks {
  /** The terms on which to answer a server's request, or undefined in an era that has none. */
  readonly answering: () => Terms | undefined
  readonly onConnected: () => void
  readonly onClosed: (fault: Fault) => void
  /** Gets an error that names none of our requests, or an `unreadable` sign of a garbled reply. Returns whether it had a use for it. */
  readonly onStray: (answer: Answer) => boolean
}

export interface Options extends Hooks {
  readonly transport: StreamTransport
  readonly limits: Limits
  readonly codec: JsonRpc.Codec
  readonly inbox: Inbox
  readonly fork: Fork
  readonly intake?: Intake | undefined
}

interface Pending {
  readonly purpose: Outgoing["purpose"]
  readonly settle: (answer: Answer) => void
}

/** A broken pipe comes a moment before the exit that explains it. */
const exitGraceMs = 1000

/** A server that logs to stdout would otherwise flood our log too. */
const reportedLines = 10

/** A body that is framed by its length ends in no newline, so the next header comes on its line. */
const lengthHeader = /(^|\})content-length: *\d+\s*$/i
const lengthFramed: Answer = {
  unreadable: { message: "It frames its messages with Content-Length headers, but MCP has one message on each line." }
}

const faultOf = (exit: Exit.Exit<unknown, TransportError>): Fault => {
  if (Exit.isSuccess(exit)) return { kind: "closed", message: "the server closed the connection" }
  if (Cause.hasInterruptsOnly(exit.cause)) return { kind: "closed", message: "the client closed the connection" }
  const error = Cause.squash(exit.cause)
  return error instanceof TransportError
    ? { kind: error.kind, message: error.message, stderr: error.stderr, ...(error.http && { http: error.http }) }
    : { kind: "closed", message: `the transport failed: ${String(error)}` }
}

/**
 * Connects once `before` has run, so that two copies of a server never run at once. `patience` comes first, and unlike
 * `before` it is not waited for on closing.
 */
export const open = (
  options: Options,
  before: Effect.Effect<void>,
  patience: Effect.Effect<void> = Effect.void
): StreamChannel => {
  const { transport, limits, codec, inbox, fork } = options
  const renewing = Renewing.make(transport)
  const pending = new Roster<unknown, Pending>()
  const connected = Deferred.makeUnsafe<Connection, Fault>()
  const broken = Deferred.makeUnsafe<never, TransportError>()
  const shrunk = Latch.makeUnsafe(false)
  let connection: Connection | undefined
  let fault: Fault | undefined
  let skipped = 0
  let lastId = 0
  // The newest request that was answered, and the newest that came before a message that awaits no answer.
  let answeredId = 0
  let toldAfter = -1
  // Answers whose id is missing or could not be read, and the requests that they may belong to.
  let lost: { count: number; readonly suspects: Set<unknown>; readonly answer: Answer } | undefined

  const blame = (): void => {
    if (lost === undefined || lost.suspects.size > lost.count) return
    const { suspects, answer } = lost
    lost = undefined
    for (const id of suspects) settle(id, answer)
  }

  /** Such an answer goes to the call that is left when the others have had theirs. */
  const suspect = (answer: Answer): undefined => {
    const suspects = [...pending.entries].flatMap(([id, { purpose }]) => (purpose === "subscription" ? [] : [id]))
    // Among several, the one that it goes to is a guess, and a guess must not pass for proof that a call did not run.
    const guessed = answer.bare && suspects.length > 1 ? { ...answer, bare: false } : answer
    lost = { count: (lost?.count ?? 0) + 1, suspects: new Set(suspects), answer: guessed }
    blame()
  }

  /** A negotiation takes answers to come in order, so an error from before this one is not for its later messages. */
  const acquit = (answered: number, suspects: Set<unknown>): void => {
    for (const [id, { purpose }] of pending.entries)
      if (purpose === "negotiation" && Number(id) > answered) suspects.delete(id)
  }

  const settle = (id: unknown, answer: Answer): undefined => {
    const request = pending.entries.get(id)
    pending.delete(id)
    request?.settle(answer)
    shrunk.openUnsafe()
    if (lost?.suspects.delete(id)) blame()
  }

  const onResponse = (response: JsonRpc.Response): Effect.Effect<void> | undefined => {
    const id = numberOf(response)
    if (typeof id === "number" && pending.entries.has(id)) {
      answeredId = Math.max(answeredId, id)
      if (lost !== undefined) acquit(id, lost.suspects)
      return settle(id, answerOf(response, id))
    }
    const answer = answerOf(response, undefined)
    const isLate = typeof id === "number" && id >= 1 && id <= lastId
    if (isLate) return undefined
    if (response.error === undefined) return misnamed(response.id)
    if (options.onStray(answer)) return undefined
    // Servers refuse notifications this way too, but they do so before they answer a later request.
    if (pending.entries.size > 0 && answeredId > toldAfter) return suspect(answer)
    return skip(`an error that names no request: ${quote(response.error.message)}`)
  }

  const skip = (what: string): Effect.Effect<void> | undefined =>
    ++skipped > reportedLines
      ? undefined
      : Log.warning(`Skipped ${what}${skipped === reportedLines ? " (further ones are not reported)" : ""}`)

  /** A result goes to no request but the one that it names, since a guess could give a caller another's. */
  const misnamed = (id: JsonRpc.Id | null | undefined): Effect.Effect<void> | undefined => {
    const what = `a response with id ${quote(id, 40)}, which no request had`
    options.onStray({ unreadable: { message: `It sent ${what}. A response must repeat its request's id.` } })
    return skip(what)
  }

  const onInvalid = (invalid: JsonRpc.Invalid, frame: JsonRpc.Frame): Effect.Effect<void> | undefined => {
    if (invalid.limit === undefined && invalid.response !== true) {
      if (typeof frame === "string" && lengthHeader.test(frame)) options.onStray(lengthFramed)
      return skip(`a line from the server that is not JSON-RPC: ${quote(frame)}`)
    }
    // The id of a server's own request says nothing of ours.
    if (invalid.id !== null && invalid.response !== false) return settle(invalid.id, unreadableOf(invalid))
    if (invalid.limit === undefined) options.onStray({ unreadable: { message: invalid.error.message } })
    // A notification for which there was no memory is no call's answer.
    else if (invalid.status === undefined || invalid.response !== false || invalid.id !== null)
      suspect(unreadableOf(invalid))
    return skip(`a message from the server. ${invalid.error.message}`)
  }

  const onMessage = (parsed: JsonRpc.Parsed, frame: JsonRpc.Frame): Effect.Effect<void> | undefined => {
    switch (parsed._tag) {
      case "Response":
        return onResponse(parsed.message)
      case "Notification": {
        const { method, params } = parsed.message
        return method === "notifications/cancelled" &&
          pending.entries.get(params?.requestId)?.purpose === "subscription"
          ? settle(params?.requestId, { fault: { kind: "closed", message: "the server cancelled it" } })
          : inbox.notified(parsed.message)
      }
      case "Request": {
        const terms = options.answering()
        return terms === undefined
          ? skip("a request from a modern server")
          : inbox.asked(parsed.message, channel, terms)
      }
      case "Invalid":
        return onInvalid(parsed, frame)
      case "Batch":
        return Effect.forEach(parsed.items, (item) => onMessage(item, frame) ?? Effect.void, { discard: true })
    }
  }

  const onFrames = Effect.fnUntraced(function* (frames: ReadonlyArray<JsonRpc.Frame>) {
    for (const given of frames) {
      const frame = renewing.frame(given, limits)
      const effect = onMessage(codec.parse(frame, limits), frame)
      if (effect !== undefined) yield* effect
    }
  })

  const end = (exit: Exit.Exit<unknown, TransportError>): Effect.Effect<void> =>
    Effect.sync(() => {
      if (fault !== undefined) return
      const ended = (fault = faultOf(exit))
      // The verdict goes first, so that a caller who hears of the failure and calls again finds a fresh start.
      options.onClosed(ended)
      inbox.abandon(channel)
      lost = undefined
      for (const id of Array.from(pending.entries.keys()))
        settle(id, { fault: connection === undefined ? ended : { ...ended, kind: "closed" } })
      Deferred.doneUnsafe(connected, Effect.fail(ended))
    })

  const read = Effect.gen(function* () {
    yield* Effect.andThen(patience, before)
    before = patience = Effect.void
    const opened = yield* Renewing.opening(renewing, transport.open(limits))
    connection = opened
    options.onConnected()
    yield* Deferred.succeed(connected, opened)
    const brokenPipe = Effect.tapError(Deferred.await(broken), () => Effect.sleep(exitGraceMs))
    const reading = Effect.provideService(Stream.runForEachArray(opened.incoming, onFrames), Intake, options.intake)
    yield* Effect.raceFirst(reading, brokenPipe).pipe(Effect.onExit(end))
  })

  const unsent = ({ message, stderr }: Fault): Answer => ({ fault: { kind: "unreachable", message, stderr } })

  const refusalOf = ({ status, challenge, body = "" }: NonNullable<Fault["http"]>, { id }: Renewing.Message): Answer =>
    readReply({ status, headers: { "www-authenticate": challenge }, body: renewing.text(body) }, { id }, 0, limits)
      .answer

  const sendOnce = (text: string, message: Renewing.Message): Effect.Effect<Answer> =>
    fault !== undefined
      ? Effect.succeed(unsent(fault))
      : connection === undefined
        ? Effect.matchEffect(Deferred.await(connected), {
            onSuccess: () => sendOnce(text, message),
            onFailure: () => sendOnce(text, message)
          })
        : Effect.match(connection.send(text), {
            onSuccess: () => ({}),
            onFailure: (error) => {
              if (error.http !== undefined) return refusalOf(error.http, message)
              Deferred.doneUnsafe(broken, Effect.fail(error))
              return { fault: { kind: "closed", message: error.message } }
            }
          })

  const send = Renewing.inOrder(renewing, sendOnce)

  const tell: Channel["tell"] = (message) =>
    Effect.suspend(() => {
      toldAfter = lastId
      return send(typeof message === "string" ? message : codec.stringify(message), Renewing.told(message))
    })

  /** Gives up a request, unless it has been settled. */
  const abandon = (outgoing: Outgoing): void => {
    const { id } = outgoing.message
    if (!pending.delete(id)) return
    shrunk.openUnsafe()
    // It may have been the one whose answer was lost, and then no other should take the blame.
    if (lost?.suspects.delete(id) && --lost.count === 0) lost = undefined
    // A negotiation's message is not cancelled, and its answer may still come.
    if (outgoing.purpose === "negotiation") toldAfter = Math.max(toldAfter, Number(id))
    else fork(tell(cancellation(outgoing), outgoing.terms))
  }

  const call: Channel["call"] = (outgoing) =>
    Wait.forFiber((resume) => {
      if (fault !== undefined) return resume(Effect.succeed({ answer: unsent(fault) }))
      const { id } = outgoing.message
      lastId = Math.max(lastId, Number(id))
      if (outgoing.purpose === "subscription") toldAfter = lastId
      pending.set(id, { purpose: outgoing.purpose, settle: (answer) => resume(Effect.succeed({ answer })) })
      // An answer can come before its send returns, as on HTTP+SSE. The send then runs on, to keep its connection.
      const sending = fork(send(outgoing.text, Renewing.asked(outgoing)))
      const giveUp = (): void => {
        if (pending.entries.has(id)) sending.interruptUnsafe()
        abandon(outgoing)
      }
      sending.addObserver((exit) => {
        if (Exit.isSuccess(exit)) return exit.value.http && settle(id, exit.value)
        if (!Cause.hasDies(exit.cause)) return
        giveUp()
        resume(Effect.failCause(exit.cause))
      })
      return Effect.sync(giveUp)
    })

  const idle = Effect.gen(function* () {
    while ([...pending.entries.values()].some(({ purpose }) => purpose === "call")) {
      shrunk.closeUnsafe()
      yield* shrunk.await
    }
  })

  // The owner must hold the channel before it hears anything of it, hence the yield.
  const fiber = fork(Effect.andThen(Effect.yieldNow, Effect.scoped(read)).pipe(Effect.onExit(end)))
  const channel: StreamChannel = {
    name: transport.name,
    transport,
    call,
    tell,
    idle,
    isOpen: () => fault === undefined,
    close: Effect.andThen(
      Fiber.interrupt(fiber),
      Effect.suspend(() => before)
    )
  }
  return channel
}
