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

/** What must be the same for a message to be the recorded one. The rest, such as the client's own version, may differ. */
const gist = (text: string | undefined): string => {
  const message = Spec.read(text) ?? {}
  const version = Spec.claimOf(message) ?? message.params?.protocolVersion
  return JSON.stringify({ method: message.method, id: message.id, version })
}

const departs = (what: string): TransportError =>
  new TransportError({ kind: "unreachable", message: `the transcript has no ${what} here` })

/** The server's part of one channel, each entry after its recorded pause. `hear` waits for one of the client's. */
const play = (
  entries: ReadonlyArray<Entry>,
  hear: (entry: Entry) => Effect.Effect<void, TransportError>
): Stream.Stream<JsonRpc.Frame, TransportError> =>
  Stream.fromIterable(entries.slice(1).entries()).pipe(
    Stream.concat(Stream.never),
    Stream.takeUntil(([, { from, event }]) => from === "server" && event === "end"),
    Stream.flatMap(([before, entry]) => {
      if (entry.from === "client") return entry.event === "text" ? Stream.fromEffectDrain(hear(entry)) : Stream.empty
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
    open: Effect.fnUntraced(function* (limits) {
      const script = yield* claim("connection", ({ event }) => event === "open")
      // One that had opened would have a message or an end.
      if (script.length === 1) return yield* Effect.never
      const fault = script[1]?.fault
      if (fault?.kind === "unreachable") return yield* new TransportError(fault)
      const sent = yield* Queue.bounded<string>(limits.inFlight)
      const hear = ({ text }: Entry) =>
        Effect.flatMap(Queue.take(sent), (actual) =>
          gist(actual) === gist(text) ? Effect.void : Effect.fail(departs(gist(actual)))
        )
      return { send: (text: string) => Effect.asVoid(Queue.offer(sent, text)), incoming: play(script, hear) }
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
    exchange,
    fallback: fallback === undefined ? undefined : overStream(fallback, true)
  }
}
