/** Which proxy the environment names for a URL. */
import { isIP } from "node:net"
import { unescape } from "node:querystring"
import { isLoopback } from "./Loopback.ts"
import { Explained } from "./Reason.ts"

export interface Proxy {
  /** With no credentials, so that it can be shown. */
  readonly origin: string
  /** The environment variable that named it. */
  readonly variable: string
  /** The value of `Proxy-Authorization`. */
  readonly authorization: string | undefined
}

// A URL parser would end the credentials at a `#`, `/` or `?` in the password, and take what came before for the host.
const parts = /^(?:([a-z][a-z\d+.-]*):\/\/)?(?:(.*)@)?(.*)$/is

const parse = (variable: string, value: string): Proxy => {
  const [, scheme = "http", account, address = ""] = parts.exec(value) ?? []
  if (/^socks/i.test(scheme)) {
    throw new Explained(`${variable} names a SOCKS proxy, and only http:// and https:// proxies are supported`)
  }
  const url = `${scheme}://${address}`
  if (!/^https?$/i.test(scheme) || !/^[^/]+\/*$/.test(address) || !URL.canParse(url)) {
    throw new Explained(`${variable} is not a proxy's URL, such as http://proxy.example:3128`)
  }
  const pair = account && unescape(account.includes(":") ? account : `${account}:`)
  const authorization = pair ? `Basic ${Buffer.from(pair).toString("base64")}` : undefined
  return { origin: new URL(url).origin, variable, authorization }
}

/** The host and the domains above it. As for curl, an entry in `NO_PROXY` covers its subdomains. */
const domainsOf = (hostname: string): ReadonlyArray<string> => {
  const labels = hostname.split(".").filter((label) => label !== "")
  return isIP(hostname) === 0 ? labels.map((_, index) => labels.slice(index).join(".")) : [hostname]
}

/** Undefined if the URL is reached directly. Rejects if the variable that applies cannot be used. */
export const forUrl = async ({ protocol, hostname, port }: URL): Promise<Proxy | undefined> => {
  const scheme = protocol === "https:" || protocol === "wss:" ? "https" : "http"
  const variable = [`${scheme}_proxy`, `${scheme.toUpperCase()}_PROXY`].find((name) => process.env[name]?.trim())
  if (variable === undefined || isLoopback(hostname)) return undefined
  // It is asked only about `NO_PROXY`, because it takes an `HTTPS_PROXY` with no scheme for a proxy that speaks TLS.
  const { getProxyForUrl } = await import("proxy-from-env")
  if (domainsOf(hostname).some((domain) => getProxyForUrl(`${scheme}://${domain}:${port}`) === "")) return undefined
  return parse(variable, process.env[variable]?.trim() ?? "")
}

/** The proxy in a message. */
export const describe = ({ origin, variable }: Proxy): string => `the proxy ${origin} in ${variable}`

/** A status that is the proxy's own answer. */
export const refusal = (proxy: Proxy, status: number): Explained => {
  // tinyproxy answers a wrong password with 401.
  if (status !== 407 && status !== 401) return new Explained(`${describe(proxy)} refused the tunnel with ${status}`)
  const cause = proxy.authorization === undefined ? "wants a user and password" : "refused the user and password"
  return new Explained(`${describe(proxy)} ${cause}, with ${status}`)
}
