/** What listeners share: where they bind, why they could not, and how they stop. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { TransportError } from "mcp-negotiate"
import type { AddressInfo, Server } from "node:net"

/** Where to listen on TCP. */
export interface Address {
  /** Default "127.0.0.1", which only this machine can reach. */
  readonly host?: string | undefined
  /** Default: any free port. */
  readonly port?: number | undefined
}

/** A TCP address, or the path of a Unix socket or a Windows pipe. */
export type Place = Address | { readonly path: string }

/** How a listener stops. */
export interface Shutdown {
  /** How long the requests in flight have to finish when the scope closes. Default 10 seconds. */
  readonly grace?: Duration.Input | undefined
}

export const gracefully = (draining: Effect.Effect<void>, { grace = "10 seconds" }: Shutdown): Effect.Effect<void> =>
  Effect.asVoid(Effect.timeoutOption(Effect.interruptible(draining), grace))

/** A place as `node:net` takes it. There, an empty host would mean every interface. */
export const netOptions = (at: Place): { path: string } | { host: string; port: number } =>
  "path" in at ? { path: at.path } : { host: at.host?.replace(/^\[(.*)\]$/, "$1") || "127.0.0.1", port: at.port ?? 0 }

export const describe = (at: Place): string => {
  const options = netOptions(at)
  return "path" in options ? options.path : `port ${options.port} of ${options.host}`
}

const reasons: Readonly<Record<string, string>> = {
  EADDRINUSE: "it is already in use",
  EACCES: "permission was denied",
  EADDRNOTAVAIL: "this machine has no such address",
  ENOTFOUND: "the host name is unknown",
  ERR_SOCKET_BAD_PORT: "a port is a whole number from 0 to 65535"
}

export const bind = (server: Server, at: Place): Effect.Effect<void, TransportError> =>
  Effect.callback((resume) => {
    const fail = ({ code = "unknown error" }: NodeJS.ErrnoException): void => {
      const message = `could not listen on ${describe(at)}: ${reasons[code] ?? code}`
      resume(Effect.fail(new TransportError({ kind: "unreachable", message })))
    }
    // The listener stays, so that a failed `accept` does not end the process.
    server.on("error", fail)
    try {
      server.listen(netOptions(at), () => resume(Effect.void))
    } catch (error) {
      fail(error as NodeJS.ErrnoException)
    }
  })

/** What a TCP server is bound to. `authority` is the host and port as a URL writes them. */
export const boundTo = (server: Server): { authority: string; port: number; loopback: boolean } => {
  const { address, port } = server.address() as AddressInfo
  return {
    authority: `${address.includes(":") ? `[${address}]` : address}:${port}`,
    port,
    loopback: address === "::1" || /^(::ffff:)?127\./.test(address)
  }
}
