/** Where a login may lead. A server names these places, and must not be able to aim us at this machine's services. */
import * as Dns from "node:dns"
import { BlockList, type LookupFunction } from "node:net"
import { isAmong, isLoopback } from "../transports/Loopback.ts"
import { refuse } from "./Options.ts"

const linkLocal = new BlockList()
linkLocal.addSubnet("169.254.0.0", 16)
linkLocal.addSubnet("fe80::", 10, "ipv6")

const isLocal = (hostname: string): boolean => isLoopback(hostname) || isAmong(linkLocal, hostname)

export const isSecure = ({ protocol, hostname }: URL): boolean =>
  protocol === "https:" || (protocol === "http:" && isLoopback(hostname))

/** A URL in a message. Its query may hold a credential. */
export const shown = ({ origin, pathname, protocol }: URL): string =>
  origin === "null" ? `a ${protocol} URL` : (origin + pathname).slice(0, 300)

const refusal = "it is a loopback or link-local address, but the server is not on loopback"
const refuseLocal = (url: URL): never => refuse(`The login leads to ${shown(url)}. It cannot be used: ${refusal}.`)

/** The URL that a reference stands for, if a login to `server` may use it. Throws `LoginFailed`. */
export const admit = (reference: unknown, server: URL, base?: URL): URL => {
  if (typeof reference !== "string" || !URL.canParse(reference, base?.href)) {
    return refuse("The server's OAuth metadata lacks a URL, or has one that is not valid.")
  }
  const url = new URL(reference, base)
  url.username = url.password = ""
  if (url.origin !== server.origin && isLocal(url.hostname) && !isLoopback(server.hostname)) refuseLocal(url)
  if (!isSecure(url)) {
    refuse(`OAuth needs https, or http on loopback, so ${shown(url)} cannot be used.`)
  }
  return url
}

/**
 * Refuses a name that stands for a local address, at the moment of connecting. The server's own name may be one that
 * stands for loopback. To trust that is safe, because a name is reached only over TLS.
 */
export const lookup =
  (server: URL): LookupFunction =>
  (hostname, options, done) =>
    Dns.lookup(hostname, options, (error, found, family) => {
      const pass = (): void => done(error, found, family)
      if (error || hostname === server.hostname || isLoopback(server.hostname)) return pass()
      const addresses = typeof found === "string" ? [found] : found.map(({ address }) => address)
      if (!addresses.some(isLocal)) return pass()
      Dns.lookup(server.hostname, (failure, own) => {
        if (!failure && isLoopback(own)) return pass()
        done(Object.assign(new Error(refusal), { code: refusal }), found, family)
      })
    })

/** The same for a name that the browser will look up. One that cannot be looked up here is left to it. */
export const admitToBrowser = async (url: URL, server: URL): Promise<void> => {
  if (url.hostname === server.hostname || isLoopback(server.hostname)) return
  const error = await new Promise<Error | null>((done) => lookup(server)(url.hostname, { all: true }, done))
  if (error?.message === refusal) refuseLocal(url)
}
