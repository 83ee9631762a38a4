// A transport on a pair of Web streams. `Lines` does the framing and the size limit.
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { Client, Lines, Server, type StreamTransport, Transport, TransportError } from "mcp-negotiate"

const gone = () => new TransportError({ kind: "closed", message: "the stream was closed" })

const webStreams = (input: ReadableStream<Uint8Array>, output: WritableStream<Uint8Array>): StreamTransport => ({
  kind: "stream",
  name: "web-streams",
  restartable: false,
  open: Effect.fnUntraced(function* (limits) {
    const writer = output.getWriter()
    yield* Effect.addFinalizer(() => Effect.sync(() => void writer.close().catch(() => {})))
    const read = Stream.fromReadableStream({ evaluate: () => input, onError: gone })
    const write = (text: string) => Effect.tryPromise({ try: () => writer.write(Buffer.from(text)), catch: gone })
    return Lines.make({ read, write }, limits)
  })
})

const program = Effect.gen(function* () {
  const [up, down] = [new TransformStream<Uint8Array>(), new TransformStream<Uint8Array>()]
  const handlers = { "tools/list": () => Effect.succeed({ tools: [] }) }
  const server = yield* Server.make({ info: { name: "example", version: "1.0.0" }, handlers })
  yield* Effect.forkScoped(Effect.provideService(server.serve, Transport, webStreams(up.readable, down.writable)))

  const client = yield* Effect.provideService(Client.make({}), Transport, webStreams(down.readable, up.writable))
  const { version, transport } = yield* client.verdict
  console.log(version, "over", transport)
})

await Effect.runPromise(Effect.scoped(program))

// Output:
// 2026-07-28 over web-streams
