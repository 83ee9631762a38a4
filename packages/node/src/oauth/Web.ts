/** The HTTP requests of a login: guarded, bounded, and over the same network as the server's own. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { Headers, HttpReply, HttpRequest, JsonObject } from "mcp-negotiate"
import { objectIn } from "../Json.ts"
import * as NodeExchange from "../transports/NodeExchange.ts"
import * as Proxy from "../transports/Proxy.ts"
import * as Guard from "./Guard.ts"
import { LoginFailed, type Options } from "./Options.ts"

export interface Reply {
  readonly status: number
  /** The body, if it is a JSON object. Members that are null or empty are left out, as their writers meant. */
  readonly json: JsonObject | undefined
}

export interface Web {
  readonly server: URL
  /** Rejects with `LoginFailed`. */
  readonly send: (url: string, request: HttpRequest, signal?: AbortSignal) => Promise<Reply>
  /** The URL of a page, if the browser may be sent there. Rejects with `LoginFailed`. */
  readonly page: (reference: unknown) => Promise<URL>
}

const largestBody = 1024 * 1024
const maxRedirects = 5
/** To give up on a token request may be to lose the only refresh token, so it gets longer. */
const seconds = { GET: 30, POST: 120, DELETE: 30 }

const jsonOf = (text: string): JsonObject | undefined => {
  const value = objectIn(text)
  return value && Object.fromEntries(Object.entries(value).filter(([, member]) => member !== null && member !== ""))
}

const read = Effect.fnUntraced(function* ({ status, headers, body }: HttpReply) {
  let text = ""
  yield* Stream.runForEachWhile(typeof body === "string" ? Stream.succeed(body) : body, (piece) =>
    Effect.sync(() => (text += piece).length <= largestBody)
  )
  if (text.length > largestBody) return yield* Effect.fail({ message: "its reply is larger than 1 MiB" })
  return { status, location: headers.location, json: jsonOf(text) }
})

/** `own` are the user's headers, which go to the server's origin alone: a gateway there may want them everywhere. */
export const make = (server: URL, own: Headers, { agent, proxy }: Options): Web => {
  const exchange = NodeExchange.make({ agent, proxy, lookup: Guard.lookup(server) })
  const lowerCased = Object.fromEntries(Object.entries(own).map(([name, value]) => [name.toLowerCase(), value]))
  const forServer = Object.entries(lowerCased).filter(([name, value]) => name !== "authorization" && value)

  const once = (url: URL, request: HttpRequest, signal?: AbortSignal) => {
    const headers = { ...(url.origin === server.origin && Object.fromEntries(forServer)), ...request.headers }
    const limit = seconds[request.method]
    return Effect.flatMap(exchange({ ...request, url, headers }), read).pipe(
      Effect.scoped,
      Effect.timeoutOrElse({
        duration: limit * 1000,
        orElse: () => Effect.fail({ message: `no answer came within ${limit} s` })
      }),
      Effect.mapError(
        ({ message }) => new LoginFailed({ message: `The request to ${Guard.shown(url)} failed: ${message}.` })
      ),
      (effect) => Effect.runPromise(effect, { signal })
    )
  }

  const send: Web["send"] = async (reference, request, signal) => {
    let url = Guard.admit(reference, server)
    for (let redirects = 0; ; redirects++) {
      const { status, location, json } = await once(url, request, signal)
      if (status < 300 || status > 399 || location === undefined) return { status, json }
      const next = Guard.admit(location, server, url)
      // A POST holds secrets, which are for the origin that the metadata named.
      const mayFollow = request.method === "GET" || (status >= 307 && next.origin === url.origin)
      if (!mayFollow || redirects === maxRedirects) {
        throw new LoginFailed({
          message: `${Guard.shown(url)} redirects to ${Guard.shown(next)}, which is not followed.`
        })
      }
      url = next
    }
  }

  const page: Web["page"] = async (reference) => {
    const url = Guard.admit(reference, server)
    // A network with a proxy may have no name server that answers, so no name behind one is looked up.
    const isProxied = NodeExchange.followsEnv({ agent, proxy }) && (await Proxy.forUrl(url).catch(() => undefined))
    if (!isProxied) await Guard.admitToBrowser(url, server)
    return url
  }
  return { server, send, page }
}
