/** Servers and proxies on loopback, which end with the test that starts them. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { ExchangeTransport, Headers } from "mcp-negotiate"
import { once } from "node:events"
import * as Http from "node:http"
import * as Https from "node:https"
import * as Net from "node:net"
import { onTestFinished } from "vitest"
import { WebSocketServer } from "ws"
import type { Certificate } from "./Certificate.ts"

export const run = <A, E>(effect: Effect.Effect<A, E, Scope.Scope>) => Effect.runPromise(Effect.scoped(effect))

/** One POST, with its reply read to the end. */
export const post = ({ exchange }: Pick<ExchangeTransport, "exchange">, headers: Headers = {}) =>
  Effect.flatMap(exchange({ method: "POST", headers, body: "{}" }), ({ status, body }) =>
    Effect.map(typeof body === "string" ? Effect.succeed(body) : Stream.mkString(body), (text) => ({ status, text }))
  ).pipe(Effect.scoped)

export const listen = async (server: Net.Server) => {
  const sockets = new Set<Net.Socket>()
  server.on("connection", (socket) => sockets.add(socket.on("error", () => {})))
  await once(server.listen(0, "127.0.0.1"), "listening")
  onTestFinished(() => {
    server.close()
    for (const socket of sockets) socket.destroy()
  })
  return (server.address() as Net.AddressInfo).port
}

/** An HTTP server that also accepts WebSockets. */
export const serve = async (answer: Http.RequestListener = (_, response) => response.end(), tls?: Certificate) => {
  const server = tls ? Https.createServer(tls, answer) : Http.createServer(answer)
  const seen: Array<Http.IncomingMessage> = []
  for (const event of ["request", "upgrade"]) server.prependListener(event, (request) => seen.push(request))
  new WebSocketServer({ server })
  const port = await listen(server)
  return { port, seen, url: `${tls ? "https" : "http"}://127.0.0.1:${port}/mcp` }
}

/** A proxy that takes everything to one loopback port, whatever host is asked for. */
export const proxyTo = async (port: number, tls?: Certificate) => {
  const seen: Array<Http.IncomingMessage> = []
  const server: Http.Server = tls ? Https.createServer(tls) : Http.createServer()
  server.on("request", (request, response) => {
    seen.push(request)
    const { method, url: path, headers } = request
    const onward = Http.request({ host: "127.0.0.1", port, method, path, headers, agent: false }, (reply) =>
      reply.pipe(response.writeHead(reply.statusCode!, reply.headers))
    )
    request.pipe(onward.on("error", () => response.destroy()))
  })
  server.on("connect", (request, near) => {
    seen.push(request)
    const far = Net.connect(port, "127.0.0.1").on("error", () => near.destroy())
    near.write("HTTP/1.1 200 OK\r\n\r\n")
    near
      .on("error", () => far.destroy())
      .pipe(far)
      .pipe(near)
  })
  const own = await listen(server)
  return { port: own, address: `127.0.0.1:${own}`, seen }
}

export const proxyVariables = ["http", "https", "all", "no"].flatMap((name) => [
  `${name}_proxy`,
  `${name.toUpperCase()}_PROXY`
])
