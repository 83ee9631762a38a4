/** Binds a listening socket, and says plainly why it could not. */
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

const reasons: Readonly<Record<string, string>> = {
  EADDRINUSE: "it is already in use",
  EACCES: "permission was denied",
  EADDRNOTAVAIL: "this machine has no such address",
  ENOTFOUND: "the host name is unknown",
  ERR_SOCKET_BAD_PORT: "a port is a whole number from 0 to 65535"
}

export const bind = (server: Server, at: Address | { readonly path: string }): Effect.Effect<void, TransportError> =>
  Effect.callback((resume) => {
    // Node takes an empty host to mean every interface.
    const options =
      "path" in at ? at : { host: at.host?.replace(/^\[(.*)\]$/, "$1") || "127.0.0.1", port: at.port ?? 0 }
    const fail = ({ code = "unknown error" }: NodeJS.ErrnoException): void => {
      const place = "path" in options ? options.path : `port ${options.port} of ${options.host}`
      const message = `could not listen on ${place}: ${reasons[code] ?? code}`
      resume(Effect.fail(new TransportError({ kind: "unreachable", message })))
    }
    // The listener stays, so that a failed `accept` does not end the process.
    server.on("error", fail)
    try {
      server.listen(options, () => resume(Effect.void))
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
