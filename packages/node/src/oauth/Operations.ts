/** The work behind each of `OAuth`'s functions, which load it when it is first needed. */
import * as Effect from "effect/Effect"
import { Client, Credentials, type Headers, Log, Transport, Wrap } from "mcp-negotiate"
import * as FileLoginStore from "../stores/FileLoginStore.ts"
import * as NodeHttpTransport from "../transports/NodeHttpTransport.ts"
import * as Challenge from "./Challenge.ts"
import * as Login from "./Login.ts"
import { LoginFailed, type Options } from "./Options.ts"
import * as Source from "./Source.ts"

const slotOf = (url: URL, { store = FileLoginStore.make() }: Options): Login.Slot => Login.slot(store, url)

const othersOf = ({ headers = {} }: Options): Credentials.Source =>
  typeof headers === "function" ? Credentials.fromFunction(headers) : (stale) => Effect.succeed(stale ?? { headers })

const ownHeaders = (options: Options): Effect.Effect<Headers, LoginFailed> =>
  Effect.mapBoth(othersOf(options)(), {
    onSuccess: ({ headers }) => headers,
    onFailure: ({ message }) => new LoginFailed({ message })
  })

export const source = (server: URL, options: Options): Credentials.Source =>
  Source.make(server, slotOf(server, options), othersOf(options), options)

const serverOf = (url: string | URL): Effect.Effect<URL, LoginFailed> =>
  Effect.try({
    try: () => new URL(url),
    catch: () => new LoginFailed({ message: "The server's address is not a valid URL." })
  })

/** Negotiates with no token, to hear the server's challenge. A server that makes none may still have metadata. */
const refusalOf = Effect.fnUntraced(function* (server: URL, headers: Headers, options: Options) {
  let heard: Credentials.Refusal | undefined
  const transport = Wrap.credentials(NodeHttpTransport.make(server, { ...options, headers }), (stale, refusal) => {
    heard ??= refusal
    return Effect.succeed(stale ?? { headers: {} })
  })
  const client = yield* Effect.provideService(Client.make({ deadline: "15 seconds" }), Transport, transport)
  yield* Effect.ignore(client.discover)
  return heard
}, Effect.scoped)

export const login: (
  url: string | URL,
  options: Options
) => Effect.Effect<Pick<Login.Login, "issuer" | "scopes">, LoginFailed> = Effect.fnUntraced(function* (
  url: string | URL,
  options: Options
) {
  const server = yield* serverOf(url)
  const headers = yield* ownHeaders(options)
  const refusal = yield* refusalOf(server, headers, options)
  const { issuer, scopes } = yield* Source.attempt(async (signal) => {
    const [Account, slot] = [await import("./Account.ts"), slotOf(server, options)]
    const occasion = { ...Challenge.parse(refusal?.challenge), url: refusal?.url, earlier: await slot.read() }
    const place = { web: Account.web(server, headers, options), slot, signal }
    return Account.logIn(place, options.login ?? {}, { ...occasion, kind: "fresh" })
  })
  return { issuer, scopes }
})

export const logout: (url: string | URL, options: Options) => Effect.Effect<boolean, LoginFailed> = Effect.fnUntraced(
  function* (url: string | URL, options: Options) {
    const server = yield* serverOf(url)
    const slot = slotOf(server, options)
    const { found, removed } = yield* Source.attempt((signal) =>
      slot.inTurn("tokens", signal, async () => {
        // What cannot be read, such as a later release's login, is deleted too.
        const outcome = await slot.read().then(
          (removed) => ({ found: removed !== undefined, removed }),
          () => ({ found: true, removed: undefined })
        )
        await slot.remove()
        return outcome
      })
    )
    if (removed === undefined) return found
    const revoke = (headers: Headers) =>
      Source.attempt(async (signal) => {
        const Account = await import("./Account.ts")
        await Account.revoke({ web: Account.web(server, headers, options), slot, signal }, removed)
      })
    yield* Effect.flatMap(ownHeaders(options), revoke).pipe(
      Effect.timeoutOrElse({
        duration: "10 seconds",
        orElse: () => Effect.fail({ message: "No answer came in time." })
      }),
      Effect.catch(({ message }) => Log.warning(`The tokens are deleted here, but were not revoked. ${message}`))
    )
    return found
  }
)
