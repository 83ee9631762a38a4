/** Simulated clients of any era. They do what the specification asks and no more: no restart, no retry, one call at a time. */
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Queue from "effect/Queue"
import * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import * as Stream from "effect/Stream"
import { defaultLimits, type Headers, type HttpRequest, type JsonObject, Transport } from "mcp-negotiate"
import * as Spec from "../Spec.ts"
import { type ClientPeer, type Quirk, targetOf } from "./ClientQuirk.ts"
import { find } from "./ServerQuirk.ts"

export type { ClientPeer, Quirk } from "./ClientQuirk.ts"

/** A client that speaks one legacy revision and those before it. */
export const legacy = (newest = "2025-11-25", ...quirks: ReadonlyArray<Quirk>): ClientPeer => ({
  versions: Spec.upTo(newest),
  quirks
})

/** A client that speaks only 2026-07-28. */
export const modern = (...quirks: ReadonlyArray<Quirk>): ClientPeer => ({ versions: [Spec.firstModern], quirks })

/** A client that speaks 2026-07-28 and every legacy revision. */
export const dual = (...quirks: ReadonlyArray<Quirk>): ClientPeer => ({ versions: Spec.upTo(Spec.firstModern), quirks })

class GaveUp extends Data.TaggedError("GaveUp")<{ readonly message: string }> {}

interface Heard {
  readonly message?: Spec.Message | undefined
  readonly session?: string | undefined
}

interface Agreement {
  readonly version: string
  readonly session?: string | undefined
}

type Send = (request: HttpRequest, id?: number) => Effect.Effect<Heard, unknown>

const connect = Effect.fnUntraced(function* (transport: Transport) {
  if (transport.kind === "exchange") {
    const send: Send = Effect.fnUntraced(function* (request, id) {
      const { headers, body } = yield* transport.exchange(request)
      let text = typeof body === "string" ? body : ""
      const response = () => Spec.readBody(text).find(({ method }) => method === undefined)
      if (typeof body !== "string" && id !== undefined) {
        yield* Stream.runDrain(Stream.takeUntil(body, (piece) => (text += piece) !== "" && response() !== undefined))
      }
      return { message: response(), session: headers[Spec.sessionHeader] }
    }, Effect.scoped)
    return send
  }
  const connection = yield* transport.open(defaultLimits)
  const inbox = yield* Stream.toQueue(connection.incoming, { capacity: defaultLimits.backlog })
  const send: Send = Effect.fnUntraced(function* ({ body }, id) {
    if (body !== undefined) yield* connection.send(body)
    while (id !== undefined) {
      const message = Spec.read(yield* Queue.take(inbox))
      if (message !== undefined && message.method === undefined && (message.id ?? id) === id) return { message }
    }
    return {}
  })
  return send
})

const clientInfo = { name: "simulated", version: "1" }
const withoutNulls = <A>(fields: Record<string, A | null | undefined>): Record<string, A> =>
  Object.fromEntries(Object.entries(fields).filter((field): field is [string, A] => (field[1] ?? null) !== null))

/** Starts a simulated client on the transport in context. `call` runs the server's `echo` tool. */
export const make = (
  settings: ClientPeer & { readonly probeTimeoutMs?: number | undefined; readonly timeoutMs?: number | undefined }
): Effect.Effect<{ readonly call: (text: string) => Effect.Effect<void, unknown> }, never, Transport | Scope.Scope> =>
  Effect.gen(function* () {
    const { versions, opening = "discover", quirks = [], probeTimeoutMs = 3000, timeoutMs = 30_000 } = settings
    const ours = opening === "pinned" ? versions.toSorted().slice(-1) : versions
    const [modern, legacy] = [Spec.ofEra(ours, "modern"), Spec.ofEra(ours, "legacy")]
    const transport = yield* Transport
    const connected = yield* Effect.cached(Scope.provide(connect(transport), yield* Effect.scope))
    const send: Send = (request, id) => Effect.flatMap(connected, (over) => over(request, id))
    const turn = yield* Semaphore.make(1)
    let guessing = opening === "lazy" && modern.length > 0
    let corrected: Agreement | undefined
    let ids = 0

    const post = (method: string, params: JsonObject, version?: string, session?: string) => {
      const id = method.startsWith("notifications/") ? undefined : ++ids
      const isModern = Spec.isModern(version)
      const meta: Record<string, unknown> = { [Spec.versionKey]: version, [Spec.capabilitiesKey]: {} }
      const headers: Record<string, string | null | undefined> = {
        "content-type": "application/json",
        accept: "application/json, text/event-stream",
        [Spec.versionHeader]: isModern && find(quirks, "StaleHeader") ? modern[0] : version,
        [Spec.sessionHeader]: session,
        "mcp-method": isModern ? method : null,
        "mcp-name": isModern && typeof params.name === "string" ? params.name : null
      }
      const bends = quirks.filter((quirk) => targetOf(quirk) === method)
      for (const quirk of bends) {
        if (quirk._tag === "Header") headers[quirk.name] = quirk.value
        if (quirk._tag === "Meta") meta[quirk.key] = quirk.value
      }
      const message = {
        jsonrpc: "2.0",
        id,
        method,
        params: isModern ? { ...params, _meta: withoutNulls(meta) } : params
      }
      const body = JSON.stringify(find(bends, "Batches") ? [message] : message)
      return send({ method: "POST", headers: withoutNulls(headers), body }, id)
    }
    const giveUp = ({ message }: Heard, theirs = Spec.listOf(message) ?? []) =>
      new GaveUp({
        message: `${message?.error?.message ?? "No agreement"}. Ours: ${ours.join(", ")}. Theirs: ${theirs.join(", ")}.`
      })

    const handshake = Effect.fnUntraced(function* (offer: string) {
      if (find(quirks, "SkipsHandshake")) return { version: offer }
      const heard = yield* post("initialize", { protocolVersion: offer, capabilities: {}, clientInfo })
      const named = heard.message?.result?.protocolVersion
      const version = legacy.find((candidate) => candidate === named)
      if (version === undefined) return yield* giveUp(heard, Spec.isDate(named) ? [named] : undefined)
      yield* post("notifications/initialized", {}, version, heard.session)
      return { version, session: heard.session }
    })

    /** Reads the answer to the opening, which was a probe or a call that was refused. */
    const conclude = Effect.fnUntraced(function* (heard: Heard) {
      const { message } = heard
      const listed = Spec.listOf(message)
      const only = find(quirks, "FallsBackOnlyOn")
      const isModern = Spec.isModernError(message) ? !find(quirks, "FallsBackOnModernError") : message?.result && listed
      if (!isModern && only && message?.error?.code !== only.code) return yield* giveUp(heard)
      const [version] = isModern ? Spec.mutual([...modern, ...legacy], listed ?? []) : legacy
      if (version === undefined) return yield* giveUp(heard)
      return Spec.isModern(version) ? { version } : yield* handshake(version)
    })

    const negotiate = Effect.gen(function* () {
      const [first = legacy[0] ?? ""] = find(quirks, "TrustsTheList") ? [...modern, Spec.firstModern] : modern
      if (!Spec.isModern(first)) return yield* handshake(first)
      if (opening !== "discover") return { version: first }
      const probe = post("server/discover", {}, first)
      const timed = transport.kind === "stream" && legacy.length > 0 && !find(quirks, "FallsBackOnlyOn")
      return yield* conclude(
        timed ? Option.getOrElse(yield* Effect.timeoutOption(probe, probeTimeoutMs), () => ({})) : yield* probe
      )
    })

    const bounded = Effect.timeout(find(quirks, "FallsBackOnlyOn") ? Infinity : timeoutMs)
    const verdict = find(quirks, "ProbesEveryCall") ? bounded(negotiate) : yield* Effect.cached(bounded(negotiate))

    const attempt = Effect.fnUntraced(function* (text: string, { version, session }: Agreement) {
      for (const quirk of quirks) {
        const headers: Headers = withoutNulls({ accept: "text/event-stream", [Spec.sessionHeader]: session })
        if (quirk._tag === "AlsoSends") yield* post(quirk.method, {}, version, session)
        if (quirk._tag === "AlsoRequests") yield* send({ method: quirk.method, headers })
      }
      return yield* post("tools/call", { name: "echo", arguments: { text } }, version, session)
    })

    const call = Effect.fnUntraced(function* (text: string) {
      let heard = yield* bounded(attempt(text, corrected ?? (yield* verdict)))
      if (guessing && heard.message?.result === undefined) {
        corrected = yield* bounded(conclude(heard))
        heard = yield* bounded(attempt(text, corrected))
      }
      guessing = false
      if (heard.message?.result === undefined) return yield* giveUp(heard)
    })
    return { call: (text: string) => turn.withPermit(call(text)) }
  })
