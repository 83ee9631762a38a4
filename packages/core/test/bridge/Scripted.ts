/** A server and a client of any one revision that deal in text, so that nothing of ours stands between a test and the wire. */
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import * as Stream from "effect/Stream"
import { defaultLimits, type JsonObject, type Server } from "mcp-negotiate"
import { type Host, Link } from "mcp-negotiate/testkit"
import type { Kind } from "./Rig.ts"

export const modern = "2026-07-28"
export const tasksExtension = { extensions: { "io.modelcontextprotocol/tasks": {} } }

const read = (text: string) => ({ ...JSON.parse(text), text })
export type Heard = ReturnType<typeof read>

const json = (value: unknown) => (typeof value === "string" ? value : JSON.stringify(value))

/** The members of a response or a message, each as a value or as its text. */
export const framed = (members: JsonObject) =>
  `{"jsonrpc":"2.0",${Object.entries(members)
    .map(([key, value]) => `"${key}":${key === "method" ? JSON.stringify(value) : json(value)}`)
    .join()}}`

export interface Peer {
  /** Sends a message ahead of the response. */
  readonly send: (members: JsonObject) => Effect.Effect<void>
  /** Waits for the next response from the client. */
  readonly answer: Effect.Effect<Heard>
}

/** Gives the `result` or the `error` of the response, and on HTTP perhaps a `status`. */
type Script = (message: Heard, peer: Peer) => JsonObject | Effect.Effect<JsonObject>

export const scripted = Effect.fnUntraced(function* (
  version: string,
  capabilities: unknown,
  scripts: Record<string, Script>
) {
  const heard: Array<Heard> = []
  const answers = yield* Queue.unbounded<Heard>()
  const running = { now: 0, ever: 0 }
  const serverInfo = { name: "scripted", version: "1" }
  const all: Record<string, Script> = {
    ...(version === modern
      ? { "server/discover": () => ({ result: { resultType: "complete", supportedVersions: [modern], capabilities } }) }
      : { initialize: () => ({ result: { protocolVersion: version, serverInfo, capabilities } }) }),
    ping: () => ({ result: {} }),
    ...scripts
  }

  const handle = Effect.fnUntraced(function* (text: string, send: Peer["send"], headers?: unknown) {
    const message = { ...read(text), headers }
    heard.push(message)
    if (message.method === undefined) yield* Queue.offer(answers, message)
    if (message.method === undefined || message.id === undefined) return undefined
    const outcome = all[message.method]?.(message, { send, answer: Queue.take(answers) })
    const { status = 200, ...members } = Effect.isEffect(outcome)
      ? yield* outcome as Effect.Effect<JsonObject>
      : (outcome ?? { error: { code: -32601, message: "Unknown." } })
    return { status: status as number, text: framed({ id: JSON.stringify(message.id), ...members }) }
  })

  const host: Host = {
    accept: Effect.fnUntraced(function* (connection) {
      running.ever++
      yield* Effect.acquireRelease(
        Effect.sync(() => running.now++),
        () => Effect.sync(() => running.now--)
      )
      const send = (text: string) => Effect.ignore(connection.send(text))
      yield* Stream.runForEach(connection.incoming, (frame) =>
        handle(frame as string, (members) => send(framed(members))).pipe(
          Effect.flatMap((reply) => (reply === undefined ? Effect.void : send(reply.text))),
          Effect.forkScoped({ startImmediately: true })
        )
      )
    }, Effect.scoped),
    http: () => ({
      limits: defaultLimits,
      handle: Effect.fnUntraced(function* ({ method, headers, body }, responder) {
        if (method !== "POST") return responder.reply(405, {}, "")
        let write: ((chunk: string) => Effect.Effect<void>) | undefined
        const event = (text: string) =>
          (write ??= responder.stream(200, { "content-type": "text/event-stream" }))(
            `data: ${text.replaceAll("\n", "\ndata: ")}\n\n`
          )
        const reply = yield* handle(body as string, (members) => Effect.suspend(() => event(framed(members))), headers)
        if (reply !== undefined && write !== undefined) return yield* event(reply.text)
        responder.reply(reply?.status ?? 202, { "content-type": "application/json" }, reply?.text ?? "")
      })
    })
  }
  return { host, running, heard, sent: (method: string) => heard.filter((message) => message.method === method) }
})

/** A client that has done its handshake, if its revision has one. */
export const textClient = Effect.fnUntraced(function* (
  near: Pick<Server.Server, "accept" | "http">,
  kind: Kind,
  version: string,
  capabilities: JsonObject = {}
) {
  const inbox = yield* Queue.unbounded<Heard>()
  const heard: Array<Heard> = []
  const take = (text: string, status?: number) =>
    Effect.suspend(() => {
      heard.push({ ...read(text), status })
      return Queue.offer(inbox, heard.at(-1))
    })
  const http = Link.http(near)
  const stream = kind === "stream" ? yield* Link.stream(near).open(defaultLimits) : undefined
  if (stream) yield* Effect.forkScoped(Stream.runForEach(stream.incoming, (frame) => take(frame as string)))
  let session: string | undefined

  const post = Effect.fnUntraced(function* (text: string) {
    const { method, params } = read(text)
    const name = params?.name ?? params?.uri ?? params?.taskId
    const own = version === modern ? { "mcp-method": method, ...(name && { "mcp-name": name }) } : {}
    const headers = {
      "content-type": "application/json",
      accept: "application/json, text/event-stream",
      "mcp-protocol-version": version,
      ...(session && { "mcp-session-id": session }),
      ...own
    }
    const reply = yield* http.exchange({ method: "POST", headers, body: text })
    session ??= reply.headers["mcp-session-id"]
    const lines = Stream.splitLines(typeof reply.body === "string" ? Stream.succeed(reply.body) : reply.body)
    yield* Stream.runForEach(lines, (line) =>
      /^(data: ?)?\{/.test(line) ? take(line.replace(/^data: ?/, ""), reply.status) : Effect.void
    )
  }, Effect.scoped)

  const send = (members: JsonObject) =>
    Effect.asVoid(stream?.send(framed(members)) ?? Effect.forkScoped(post(framed(members))))
  const next = (until: (message: Heard) => boolean) => Effect.repeat(Queue.take(inbox), { until })
  const response = next(({ method }) => method === undefined)

  /** Params, with the envelope if the revision has one. `meta` is the text of more members of `_meta`. */
  const paramsOf = (params: unknown = {}, meta = "", declared = capabilities) => {
    const envelope = `"io.modelcontextprotocol/protocolVersion":"${version}","io.modelcontextprotocol/clientCapabilities":${json(declared)}`
    const members = [version === modern && envelope, meta].filter(Boolean).join()
    return `{${[json(params).slice(1, -1), members && `"_meta":{${members}}`].filter(Boolean).join()}}`
  }
  let lastId = 0
  const start = (method: string, ...rest: Parameters<typeof paramsOf>) =>
    Effect.suspend(() => send({ id: ++lastId, method, params: paramsOf(...rest) }))
  const request = (...args: Parameters<typeof start>) => Effect.andThen(start(...args), response)

  const clientInfo = { name: "text", version: "1" }
  const described = yield* version === modern
    ? request("server/discover")
    : Effect.tap(request("initialize", { protocolVersion: version, capabilities, clientInfo }), () =>
        send({ method: "notifications/initialized" })
      )
  return { described, heard, send, next, response, paramsOf, start, request }
})
