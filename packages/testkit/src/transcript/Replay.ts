import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import * as Stream from "effect/Stream"
import {
  type ExchangeTransport,
  type JsonRpc,
  type StreamTransport,
  type Transport,
  TransportError
} from "mcp-negotiate"
import * as Spec from "../Spec.ts"
import type { Entry, Transcript } from "./Format.ts"
import * as Refusals from "./Refusals.ts"

/** What must be the same for a message to be the recorded one. The rest, such as the client's own version, may differ. */
const gist = (text: string | undefined): string => {
  const message = Spec.read(text) ?? {}
  const version = Spec.claimOf(message) ?? message.params?.protocolVersion
  return JSON.stringify({ method: message.method, id: message.id, version })
}

const departs = (what: string): TransportError =>
  new TransportError({ kind: "unreachable", message: `the transcript has no ${what} here` })

const errorOf = (fault: NonNullable<Entry["fault"]>, { status, headers, text }: Entry): TransportError =>
  new TransportError({
    ...fault,
    ...(status !== undefined && { http: { status, challenge: headers?.["www-authenticate"], body: text } })
  })

/**
 * The server's part of one channel, each entry after its recorded pause. `hear` waits for one of the client's, or, once
 * the entries have run out, for one too many.
 */
const play = (
  entries: ReadonlyArray<Entry>,
  hear: (entry?: Entry) => Effect.Effect<void, TransportError>
): Stream.Stream<JsonRpc.Frame, TransportError> =>
  Stream.fromIterable(entries.slice(1).entries()).pipe(
    Stream.concat(Stream.fromEffectDrain(Effect.andThen(Effect.suspend(hear), Effect.never))),
    Stream.takeUntil(([, { from, event }]) => from === "server" && event === "end"),
    Stream.flatMap(([before, entry]) => {
      if (entry.from === "client") return entry.event === "text" ? Stream.fromEffectDrain(hear(entry)) : Stream.empty
      // The refusal of one message on a stream is for its sender.
      if (entry.event === "reply") return Stream.empty
      const { at, text = "", oversized, fault, event } = entry
      const frame: JsonRpc.Frame = oversized ? { _tag: "Oversized", head: text } : text
      const next = fault
        ? Stream.fail(new TransportError(fault))
        : event === "end"
          ? Stream.empty
          : Stream.succeed(frame)
      return Stream.unwrap(Effect.as(Effect.sleep(at - (entries[before]?.at ?? at)), next))
    })
  )

/** A transport that plays the server's part again, with its timing. It fails when the client departs from its own part. */
export const replay = ({ transport, entries }: Transcript): Transport => {
  const unplayed = new Map<number, Array<Entry>>()
  for (const entry of entries) {
    if (!unplayed.has(entry.channel)) unplayed.set(entry.channel, [])
    unplayed.get(entry.channel)?.push(entry)
  }
  const refusals = Refusals.make(entries, transport.credentials === true)
  const { renewable } = refusals
  const claim = (what: string, matches: (first: Entry) => boolean) =>
    Effect.suspend(() => {
      const [channel, script] = [...unplayed].find(([, [first]]) => first !== undefined && matches(first)) ?? []
      return channel !== undefined && script !== undefined && unplayed.delete(channel)
        ? Effect.succeed(script)
        : Effect.fail(departs(what))
    })

  const overStream = (name: string, restartable: boolean): StreamTransport => ({
    kind: "stream",
    name,
    restartable,
    renewable,
    open: Effect.fnUntraced(function* (limits) {
      const script = yield* claim("connection", ({ event }) => event === "open")
      // One that had opened would have a message or an end of the client's.
      const [opening, next, more] = script
      if (next === undefined) return yield* Effect.never
      if (next.fault !== undefined && (next.fault.kind === "unreachable" || more === undefined)) {
        refusals.play(opening)
        return yield* errorOf(next.fault, next)
      }
      const sent = yield* Queue.bounded<string>(limits.inFlight)
      const hear = (entry?: Entry) =>
        Effect.flatMap(Queue.take(sent), (actual) =>
          entry !== undefined && gist(actual) === gist(entry.text) ? Effect.void : Effect.fail(departs(gist(actual)))
        )
      const messages = script.filter(({ from, event }) => from === "client" && event === "text").values()
      const send = (text: string) =>
        Effect.suspend(() => {
          const refusal = refusals.play(messages.next().value)
          const outcome = refusal?.fault ? Effect.fail(errorOf(refusal.fault, refusal)) : Effect.void
          return Effect.andThen(Queue.offer(sent, text), outcome)
        })
      return { send, incoming: play(script, hear) }
    })
  })

  const exchange: ExchangeTransport["exchange"] = Effect.fnUntraced(function* ({ method, body }) {
    const [request, ...answer] = yield* claim(
      `${method} ${gist(body)}`,
      (first) => first.method === method && gist(first.text) === gist(body)
    )
    const [reply] = answer
    if (request === undefined || reply === undefined) return yield* Effect.never
    yield* Effect.sleep(reply.at - request.at)
    if (reply.fault !== undefined) return yield* new TransportError(reply.fault)
    refusals.play(request)
    const pieces = Stream.filter(
      play(answer, () => Effect.void),
      (frame) => typeof frame === "string"
    )
    return { status: reply.status ?? 200, headers: reply.headers ?? {}, body: reply.text ?? pieces }
  })

  const { kind, name, restartable = false, credentials = false, fallback } = transport
  if (kind === "stream") return overStream(name, restartable)
  return {
    kind,
    name,
    credentials,
    renewable,
    exchange,
    fallback: fallback === undefined ? undefined : overStream(fallback, true)
  }
}
