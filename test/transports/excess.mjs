// A modern server, written by hand, that answers past the limits. It is on stdio, or on HTTP when given "http".
import { createServer } from "node:http"
import { createInterface } from "node:readline"
import { Readable } from "node:stream"
import { json } from "node:stream/consumers"

const megabyte = "x".repeat(1e6)

function* answer({ id, method }, [before, after]) {
  if (method === "flood") {
    const params = { level: "error", data: megabyte }
    const notification = before + JSON.stringify({ jsonrpc: "2.0", method: "notifications/message", params }) + after
    for (let count = 0; count < 300; count++) yield notification
  }
  yield `${before}{"jsonrpc":"2.0","id":${JSON.stringify(id)},"result":{"resultType":"complete",`
  yield `"supportedVersions":["2026-07-28"],"capabilities":{},"text":`
  if (method === "huge") yield* ['"', ...Array(200).fill(megabyte), '"']
  else yield method === "deep" ? "[".repeat(100_000) + "]".repeat(100_000) : '"fine"'
  yield `}}${after}`
}

if (process.argv[2] === "http") {
  const server = createServer(async (request, response) => {
    const events = request.url === "/events"
    const message = await json(request)
    response.writeHead(200, { "content-type": events ? "text/event-stream" : "application/json" })
    Readable.from(answer(message, events ? ["data: ", "\n\n"] : ["", ""])).pipe(response)
  })
  server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`))
} else {
  for await (const line of createInterface({ input: process.stdin })) {
    const message = JSON.parse(line)
    if (message.id === undefined) continue
    for (const piece of answer(message, ["", "\n"])) await new Promise((sent) => process.stdout.write(piece, sent))
    // From here on it reads nothing, and is ended by its client.
    if (message.method === "stall") Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100_000)
  }
}
