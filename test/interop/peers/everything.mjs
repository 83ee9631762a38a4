// The reference server, kept to loopback: by itself it listens on every interface.
// Usage: node everything.mjs stdio|sse|streamableHttp [PORT]
import { Server } from "node:net"

const listen = Reflect.get(Server.prototype, "listen")
Server.prototype.listen = function (_port, ready) {
  return listen.call(this, Number(process.argv[3]), "127.0.0.1", ready)
}

await import("@modelcontextprotocol/server-everything/dist/index.js")
