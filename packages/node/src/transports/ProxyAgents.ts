/**
 * Agents that go through a proxy. Each gives a request its socket only once that is ready to carry it, so whatever
 * fails before then has sent nothing. Import this module only when there is a proxy: its libraries are slow to load.
 */
import { HttpProxyAgent } from "http-proxy-agent"
import { HttpsProxyAgent } from "https-proxy-agent"
import { once } from "node:events"
import type * as Http from "node:http"
import type { Socket } from "node:net"
import { TLSSocket } from "node:tls"
import { userAgent } from "../Version.ts"
import * as Proxy from "./Proxy.ts"
import * as Reason from "./Reason.ts"

type Destination = Parameters<HttpsProxyAgent<string>["connect"]>[1]
type Forwarded = Parameters<HttpProxyAgent<string>["connect"]>[0]

/** Long enough for a proxy to find a slow server, and short enough that it is named before a client's deadline. */
const patienceSeconds = 20

/** Runs `connect` with a signal that fires if the request is aborted, or the proxy stalls, before there is a socket. */
const opening = async (
  proxy: Proxy.Proxy,
  request: Http.ClientRequest,
  connect: (signal: AbortSignal) => Promise<Socket>
): Promise<Socket> => {
  const controller = new AbortController()
  const abort = (): void => controller.abort()
  const timer = setTimeout(abort, request.destroyed ? 0 : patienceSeconds * 1000)
  request.once("abort", abort)
  try {
    return await connect(controller.signal)
  } catch (error) {
    const name = Proxy.describe(proxy)
    if (controller.signal.aborted) throw new Reason.Explained(`${name} made no connection in ${patienceSeconds} s`)
    if (error instanceof Reason.Explained) throw error
    throw new Reason.Explained(`${name} could not be used: ${Reason.of(error) ?? "it gave no HTTP answer"}`)
  } finally {
    clearTimeout(timer)
    request.off("abort", abort)
  }
}

const secured = async (socket: Socket, signal: AbortSignal): Promise<Socket> => {
  if (socket instanceof TLSSocket) await once(socket, "secureConnect", { signal })
  return socket
}

const credentials = ({ authorization }: Proxy.Proxy): Http.OutgoingHttpHeaders =>
  authorization === undefined ? {} : { "Proxy-Authorization": authorization }

/** Asks the proxy for a tunnel with CONNECT. With `secure`, TLS to the server runs inside it. */
export const tunnel = (proxy: Proxy.Proxy, secure: boolean, pooling?: Http.AgentOptions): Http.Agent =>
  new (class extends HttpsProxyAgent<string> {
    // The library would otherwise guess this from the call stack.
    override isSecureEndpoint(): boolean {
      return secure
    }
    override connect(request: Http.ClientRequest, destination: Destination): Promise<Socket> {
      return opening(proxy, request, async (signal) => {
        let status = 0
        request.once("proxyConnect", ({ statusCode }: { statusCode: number }) => (status = statusCode))
        // The pool's timeout is for idle sockets, and would cut a slow CONNECT short.
        Object.assign(this.connectOpts, { signal, timeout: undefined })
        const socket = await super.connect(request, destination)
        // The library would replay a refusal as if the server had sent it.
        if (status !== 200) throw status > 0 ? Proxy.refusal(proxy, status) : new Error("The answer has no status.")
        return secured(
          socket.on("error", () => {}),
          signal
        ).catch((error: unknown) => {
          throw new Reason.Explained(`through ${Proxy.describe(proxy)}: ${Reason.of(error) ?? "TLS failed"}`)
        })
      })
    }
  })(proxy.origin, { ...pooling, headers: { ...credentials(proxy), "User-Agent": userAgent } })

/**
 * Hands plain HTTP requests to the proxy whole, since many proxies allow CONNECT to port 443 alone. Each has its own
 * connection: tinyproxy closes one after a reply without saying so, and a request that meets that close is lost.
 */
export const forward = (proxy: Proxy.Proxy): Http.Agent =>
  new (class extends HttpProxyAgent<string> {
    override isSecureEndpoint(): boolean {
      return false
    }
    override connect(request: Forwarded, destination: Destination): Promise<Socket> {
      return opening(proxy, request, async (signal) => {
        Object.assign(this.connectOpts, { signal })
        const socket = await super.connect(request, destination)
        return secured(
          socket.on("error", () => {}),
          signal
        )
      })
    }
  })(proxy.origin, { headers: credentials(proxy) })
