// A transport over TCP with one message on each line, written without Effect. It is checked, and then used.
import { Mcp, Sdk } from "mcp-negotiate"
import { TransportContract } from "mcp-negotiate/testkit"
import { once } from "node:events"
import { type AddressInfo, connect, createServer, type Socket } from "node:net"

class LineTransport implements Sdk.Channel {
  onmessage?: (message: unknown) => void
  onclose?: () => void
  onerror?: (error: Error) => void
  readonly #socket: Socket

  constructor(socket: Socket) {
    this.#socket = socket
  }

  async start() {
    this.#socket.on("close", () => this.onclose?.())
    this.#socket.on("error", (error) => this.onerror?.(error))
    // `readline` would also split at U+2028, which a JSON string may hold. If you do not trust the peer, limit `rest`.
    let rest = ""
    this.#socket.setEncoding("utf8").on("data", (text: string) => {
      const lines = text.split("\n")
      lines[0] = rest + lines[0]
      rest = lines.pop() ?? ""
      for (const line of lines) {
        try {
          this.onmessage?.(JSON.parse(line))
        } catch (error) {
          this.onerror?.(new Error("A line was not JSON.", { cause: error }))
        }
      }
    })
    if (this.#socket.connecting) await once(this.#socket, "connect")
  }

  send(message: unknown) {
    return new Promise<void>((resolve, reject) => {
      this.#socket.write(`${JSON.stringify(message)}\n`, (error) => (error ? reject(error) : resolve()))
    })
  }

  async close() {
    this.#socket.destroy()
  }
}

const listener = createServer().listen(0, "127.0.0.1")
await once(listener, "listening")
const { port } = listener.address() as AddressInfo
const dial = () => new LineTransport(connect(port, "127.0.0.1"))

// The server's end exists only once the client has connected, so the check gets a promise of it.
const accepted = () => new Promise<Socket>((resolve) => listener.once("connection", resolve))
const kept = await TransportContract.checkChannel(() => [dial(), accepted().then((it) => new LineTransport(it))])
console.log("kept", kept.length, "clauses")

const server = Mcp.server({ info: { name: "example", version: "1.0.0" }, handlers: {} })
listener.on("connection", (socket) => server.serve(Sdk.channel(new LineTransport(socket))).catch(console.error))

const client = await Mcp.connect(Sdk.channel(dial))
console.log((await client.verdict()).version)

await client.close()
await server.close()
listener.close()

// Output:
// kept 7 clauses
// 2026-07-28
