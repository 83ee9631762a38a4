/** Simulated servers of any era, with one tool, `echo({ text })`. Put one behind a `Link` to get a transport. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import * as Stream from "effect/Stream"
import { defaultLimits, type HttpEndpoint, type Responder, TransportError } from "mcp-negotiate"
import type { Host } from "../Host.ts"
import * as Spec from "../Spec.ts"
import { find, type Quirk, quirksOn, type ServerPeer } from "./ServerQuirk.ts"
import * as Script from "./ServerScript.ts"

export { presets } from "./Presets.ts"
export type { Quirk, ServerPeer } from "./ServerQuirk.ts"

/** A server that speaks one legacy revision and those before it. */
export const legacy = (newest = "2025-11-25", ...quirks: ReadonlyArray<Quirk>): ServerPeer => ({
  versions: Spec.upTo(newest),
  quirks
})

/** A server that speaks only 2026-07-28. */
export const modern = (...quirks: ReadonlyArray<Quirk>): ServerPeer => ({ versions: [Spec.firstModern], quirks })

/** A server that speaks 2026-07-28 and every legacy revision. */
export const dual = (...quirks: ReadonlyArray<Quirk>): ServerPeer => ({ versions: Spec.upTo(Spec.firstModern), quirks })

const unreadable = { jsonrpc: "2.0", id: null, error: { code: -32700, message: "Parse error" } }
const exit = (code: number, stderr?: string) =>
  Effect.fail(new TransportError({ kind: "closed", message: `the process exited with code ${code}`, stderr }))

const overStream = (script: Script.Script, quirks: ReadonlyArray<Quirk>): Host["accept"] => {
  const [crashes, slow] = [find(quirks, "CrashesAtStart"), find(quirks, "SlowStart")]
  let starts = 0
  return ({ incoming, send }) => {
    const started = Effect.suspend(() => {
      if (crashes && starts++ < (crashes.times ?? Infinity)) return exit(3, "A setting is missing.")
      const process: Script.Process = {}
      const serve = Stream.runForEach(incoming, (frame) => {
        const request = Spec.read(frame)
        const answer = request === undefined ? { message: unreadable } : script.answer(request, process)
        if (answer === "exit") return exit(1)
        if (answer === "silence" || answer.message === undefined) return Effect.void
        const sent = send(JSON.stringify(answer.message))
        return process.retired ? Effect.andThen(sent, exit(0)) : sent
      })
      return find(quirks, "Banner") ? Effect.andThen(send("Server ready"), serve) : serve
    })
    return slow ? Effect.delay(started, slow.ms) : started
  }
}

const eventStream = { "content-type": "text/event-stream" }
const priming = ": open\r\n\r\ndata:\r\n\r\n"

/** HTTP+SSE is a stream in two halves: a GET that carries the answers, and POSTs to the address that it announces. */
const overSse = (accept: Host["accept"], quirks: ReadonlyArray<Quirk>): HttpEndpoint["handle"] => {
  const inboxes = new Map<string, Queue.Queue<string>>()
  let opened = 0
  return Effect.fnUntraced(function* ({ method, url, body }, responder) {
    if (method !== "GET") {
      const inbox = inboxes.get(url)
      if (inbox !== undefined && typeof body === "string") yield* Queue.offer(inbox, body)
      return responder.reply(inbox === undefined ? 405 : 202, {}, "")
    }
    if (find(quirks, "SseOnly")?.guarded) return responder.reply(401, { "www-authenticate": "Bearer" }, "")
    const address = `/mcp?sessionId=simulated-${++opened}`
    const inbox = yield* Queue.dropping<string>(defaultLimits.inFlight)
    inboxes.set(address, inbox)
    const write = responder.stream(200, eventStream)
    yield* write(`event: endpoint\ndata: ${address}\n\n`).pipe(
      Effect.andThen(accept({ incoming: Stream.fromQueue(inbox), send: (text) => write(`data: ${text}\n\n`) })),
      Effect.ignore,
      Effect.ensuring(Effect.sync(() => inboxes.delete(address)))
    )
  })
}

const overHttp = (script: Script.Script, quirks: ReadonlyArray<Quirk>): HttpEndpoint["handle"] => {
  const [slow, streams] = [find(quirks, "SlowStart"), find(quirks, "StreamsReplies")]
  let readyAt: number | undefined
  const respond = (reply: Script.Reply, responder: Responder, lateMs?: number) => {
    const { status, headers, message, text = "", handled, empty } = reply
    if (empty) return Effect.andThen(responder.stream(status, eventStream)(priming), Effect.never)
    if (message === undefined) return Effect.sync(() => responder.reply(status, { ...headers }, text))
    if (streams && status === 200) {
      const write = responder.stream(status, { ...headers, ...eventStream })
      const event = `event: message\r\ndata: ${JSON.stringify(message)}\r\n\r\n`
      const written = lateMs
        ? Effect.andThen(write(priming), Effect.delay(write(event), lateMs))
        : write(priming + event)
      return streams.leftOpen ? Effect.andThen(written, Effect.never) : written
    }
    const [type, body] = find(quirks, "MislabelsReplies")
      ? ["text/plain", handled ? message : { ...message, id: "reply" }]
      : ["application/json", message]
    return Effect.sync(() => responder.reply(status, { ...headers, "content-type": type }, JSON.stringify(body)))
  }
  const ready = Effect.flatMap(Clock.currentTimeMillis, (now) =>
    Effect.sleep(Math.max(0, (readyAt ??= now + (slow?.ms ?? 0)) - now))
  )
  return ({ method, headers, body }, responder) =>
    Effect.flatMap(slow ? ready : Effect.void, () => {
      if (method !== "POST" && find(quirks, "ServesAnyVerb")) return respond({ status: 200 }, responder)
      if (method !== "POST") return respond(method === "DELETE" ? script.end(headers) : { status: 405 }, responder)
      const request = Spec.read(body)
      const answer = request === undefined ? { status: 400, message: unreadable } : script.answer(request, {}, headers)
      if (typeof answer === "string") return answer === "exit" ? Effect.void : Effect.never
      return respond(answer, responder, request?.method === "server/discover" ? streams?.probeMs : undefined)
    })
}

/** Starts a simulated server. `onRun` gets the text of each `echo` that it executes. */
export const make = (peer: ServerPeer, onRun: (text: string) => void = () => {}): Host => {
  const start = <A>(link: "stream" | "http", host: (script: Script.Script, quirks: ReadonlyArray<Quirk>) => A): A => {
    const quirks = quirksOn(link, peer)
    return host(Script.make(peer.versions, quirks, onRun), quirks)
  }
  let accept: Host["accept"] | undefined
  let handle: HttpEndpoint["handle"] | undefined
  return {
    accept: (connection) => (accept ??= start("stream", overStream))(connection),
    http: () => ({
      limits: defaultLimits,
      handle: (handle ??= start("http", (script, quirks) =>
        find(quirks, "SseOnly") ? overSse(overStream(script, quirks), quirks) : overHttp(script, quirks)
      ))
    })
  }
}
