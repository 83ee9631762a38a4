/** Records at the server's end of the wire, for a client whose transport is out of reach. */
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import * as Stream from "effect/Stream"
import type { HttpEndpoint, JsonRpc } from "mcp-negotiate"
import type { Host } from "../Host.ts"
import * as Log from "./Log.ts"

const overStream = (host: Host, log: Log.Log): Host["accept"] =>
  Effect.fnUntraced(function* ({ incoming, send }) {
    const note = log.channel()
    note("client", "open")
    // Read ahead of the server, so that a message which was sent before an answer is also recorded before it.
    const inbox = yield* Queue.unbounded<JsonRpc.Frame, Cause.Done>()
    yield* Stream.runForEachArray(incoming, (frames) => {
      for (const frame of frames) note("client", "text", Log.textOf(frame))
      return Queue.offerAll(inbox, frames)
    }).pipe(
      Effect.ignore,
      Effect.andThen(Effect.suspend(() => (note("client", "end"), Queue.end(inbox)))),
      Effect.forkScoped
    )
    const served = host.accept({
      incoming: Stream.fromQueue(inbox),
      send: (text) => Effect.suspend(() => (note("server", "text", { text }), send(text)))
    })
    yield* Effect.tapError(served, ({ kind, message }) =>
      Effect.sync(() => note("server", "end", { fault: { kind, message } }))
    )
  }, Effect.scoped)

const overHttp = ({ limits, handle }: HttpEndpoint, log: Log.Log): HttpEndpoint => ({
  limits,
  handle: Effect.fnUntraced(function* (request, responder) {
    const note = log.channel()
    const { method, headers, body } = request
    note("client", "request", { method, headers: log.redact(headers), ...(body === "" ? {} : Log.textOf(body)) })
    let replied: "whole" | "streamed" | undefined
    yield* handle(request, {
      reply: (status, headers, text) => {
        replied = "whole"
        note("server", "reply", { status, headers: log.redact(headers), text })
        responder.reply(status, headers, text)
      },
      stream: (status, headers) => {
        replied = "streamed"
        note("server", "reply", { status, headers: log.redact(headers) })
        const write = responder.stream(status, headers)
        return (text) => Effect.suspend(() => (note("server", "text", { text }), write(text)))
      }
    })
    if (replied === "whole") return
    note("server", "end", replied ? {} : { fault: { kind: "network", message: "the connection broke" } })
  })
})

/** The same host, writing to `log` all that it hears and says. */
export const tap = (host: Host, log: Log.Log): Host => ({
  accept: overStream(host, log),
  http: () => overHttp(host.http(), log)
})
