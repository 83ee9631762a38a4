/** Sends back the cookies that an endpoint sets. Each client has its own, since load balancers route sessions by them. */
import * as Effect from "effect/Effect"
import { CurrentClient, type Headers, type HttpTransport } from "mcp-negotiate"
import type { CookieJar } from "tough-cookie"
import type * as NodeExchange from "./NodeExchange.ts"

interface Jar {
  readonly cookies: CookieJar
  /** By name, the pairs in the user's own `Cookie` header that the endpoint has since replaced or deleted. */
  readonly replaced: Map<string, string>
}

/** What RFC 6265 asks a client to hold for one domain. Past that, the oldest go. */
const maxCookies = 50

const pairsOf = (header = ""): ReadonlyArray<string> => header.split(";").flatMap((pair) => pair.trim() || [])
const nameOf = (pair: string): string => pair.split("=", 1).join().trim()

/** Of two cookies with one name the newer is sent, be it the endpoint's or one that the user has renewed. */
const withCookies = ({ cookies, replaced }: Jar, url: URL, { cookie: given, ...others }: Headers): Headers => {
  const own = pairsOf(given).filter((pair) => replaced.get(nameOf(pair)) !== pair)
  const names = new Set(own.map(nameOf))
  const kept = pairsOf(cookies.getCookieStringSync(url.href)).filter((pair) => !names.has(nameOf(pair)))
  const cookie = [...own, ...kept].join("; ")
  return cookie ? { ...others, cookie } : others
}

const store = async (jar: Jar, url: URL, given: string | undefined, lines: ReadonlyArray<string>): Promise<void> => {
  for (const line of lines) {
    const cookie = jar.cookies.setCookieSync(line, url.href, { ignoreError: true })
    const pair = pairsOf(given).find((pair) => nameOf(pair) === cookie?.key)
    if (pair !== undefined) jar.replaced.set(nameOf(pair), pair)
  }
  for (const { domain, path, key } of (await jar.cookies.store.getAllCookies()).slice(0, -maxCookies)) {
    await jar.cookies.store.removeCookie(domain, path, key)
  }
}

export const keep = (exchange: NodeExchange.Exchange): HttpTransport.Exchange => {
  const jars = new WeakMap<object, Jar>()
  const jarOf = async (client: object): Promise<Jar> => {
    // Loaded with the first cookie, so that programs that meet none start sooner.
    const { CookieJar } = await import("tough-cookie")
    // A jar serves one origin, so no cookie can reach another site by way of a public suffix.
    const jar = jars.get(client) ?? {
      cookies: new CookieJar(null, { rejectPublicSuffixes: false }),
      replaced: new Map()
    }
    jars.set(client, jar)
    return jar
  }

  return (request) =>
    Effect.flatMap(Effect.service(CurrentClient), (client) => {
      const { url, headers } = request
      const jar = jars.get(client)
      const sent = jar === undefined ? request : { ...request, headers: withCookies(jar, url, headers) }
      return Effect.flatMap(exchange(sent), (reply) => {
        const { cookies } = reply
        if (cookies === undefined) return Effect.succeed(reply)
        return Effect.as(
          Effect.promise(async () => store(await jarOf(client), url, headers.cookie, cookies)),
          reply
        )
      })
    })
}
