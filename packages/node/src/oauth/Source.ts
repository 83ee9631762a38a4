/** A stored login as a transport's source of credentials. What talks to an authorization server is loaded on need. */
import * as Effect from "effect/Effect"
import type { Credentials, Headers } from "mcp-negotiate"
import { within } from "../Grace.ts"
import type { Found, Place } from "./Account.ts"
import * as Advice from "./Advice.ts"
import * as Challenge from "./Challenge.ts"
import { isSecure } from "./Guard.ts"
import { covers, isNewer, isRenewable, type Login, type Slot, union } from "./Login.ts"
import { LoginFailed, type Options } from "./Options.ts"

/** How long an interruption waits for a refresh under way, whose answer holds the only refresh token left. */
const farewellMs = 5000

const failureOf = (cause: unknown): LoginFailed =>
  cause instanceof LoginFailed
    ? cause
    : new LoginFailed({ message: `${cause instanceof Error ? cause.message.replace(/\.$/, "") : String(cause)}.` })

/** Promised work as an effect that, when interrupted, lets it store what it has and give up its locks. */
export const attempt = <A>(work: (signal: AbortSignal) => Promise<A>): Effect.Effect<A, LoginFailed> =>
  Effect.callback((resume, signal) => {
    const done = work(signal).then(
      (value) => resume(Effect.succeed(value)),
      (cause) => resume(Effect.fail(failureOf(cause)))
    )
    return Effect.promise(() => within(farewellMs, done))
  })

const hasAuthorization = (headers: Headers): boolean =>
  Object.entries(headers).some(([name, value]) => name.trim().toLowerCase() === "authorization" && value !== undefined)

/** `others` gives the user's own headers. A token is added to them unless they have an `Authorization`. */
export const make = (server: URL, shared: Slot, others: Credentials.Source, options: Options): Credentials.Source => {
  const { clientId, clientCredentials } = options.login ?? {}
  /** To name a client is to ask to act as it, and not as whoever logged in last. */
  const isOurs = ({ client, grant }: Login): boolean =>
    (clientId === undefined || client.id === clientId) && (!clientCredentials || grant === "client_credentials")
  const slot: Slot = {
    ...shared,
    read: () => shared.read().then((login) => (login && isOurs(login) ? login : undefined))
  }
  let own: Credentials.Grant | undefined
  let held: Found | undefined

  const load = async (signal: AbortSignal) => {
    const Account = await import("./Account.ts")
    const place: Place = { web: Account.web(server, own?.headers ?? {}, options), slot, signal }
    return { Account, place }
  }

  const mayLogIn = (refusal: Credentials.Refusal, { scopes }: Challenge.Challenge): boolean => {
    if (options.login === undefined || !refusal.attended) return false
    if (held?.from !== "login") return true
    // The user is not asked again for the very thing that the server was not content with.
    const hasExpired = Date.now() >= (held.login.tokens?.expires ?? Infinity)
    return refusal.stepUp ? !covers(held.login.scopes, scopes) : refusal.accepted || hasExpired
  }

  const find = async (refusal: Credentials.Refusal | undefined, signal: AbortSignal): Promise<Found | undefined> => {
    const stale = held?.login
    const challenge = Challenge.parse(refusal?.challenge)
    const leads = refusal && { ...challenge, url: refusal.url }
    const suits = (login: Login): boolean =>
      isNewer(login, stale) && (!refusal?.stepUp || covers(login.scopes, challenge.scopes))
    const stored = await slot.read()
    if (stored !== undefined && suits(stored)) return { login: stored, from: "store" }
    // If it cannot be refreshed it is sent all the same, since it counts as expired a little early.
    held ??= stored && { login: stored, from: "store" }

    const willLogIn = refusal !== undefined && mayLogIn(refusal, challenge)
    if (stored !== undefined && isRenewable(stored) && !refusal?.stepUp) {
      const { Account, place } = await load(signal)
      const found = await Account.refresh(place, stale, leads).catch((cause: unknown) => {
        if (!(willLogIn && Account.isFinal(cause))) throw cause
      })
      if (found !== undefined) return found
    }
    if (!willLogIn) return undefined

    // Hosts start many bridges at once. The first opens the browser, and the others take its tokens.
    return slot.inTurn("browser", signal, async () => {
      const earlier = await slot.read()
      if (earlier !== undefined && suits(earlier)) return { login: earlier, from: "store" }
      const { Account, place } = await load(signal)
      const occasion = { ...challenge, ...leads, earlier, kind: refusal.stepUp ? "step-up" : "expired" } as const
      return { login: await Account.logIn(place, options.login ?? {}, occasion), from: "login" }
    })
  }

  const adviceAfter = (refusal?: Credentials.Refusal): string => {
    if (options.store !== undefined || !isSecure(server)) return ""
    const wider = refusal?.stepUp ? union(held?.login.scopes ?? [], Challenge.parse(refusal.challenge).scopes) : []
    return Advice.toLogIn(server, wider, held?.login)
  }

  return Effect.fnUntraced(function* (stale, refusal) {
    const before = own
    if (own === undefined || refusal !== undefined) own = yield* others(own, refusal)
    if (hasAuthorization(own.headers)) return own === before && stale !== undefined ? stale : own
    const [found, trouble] = yield* Effect.match(
      attempt((signal) => find(refusal, signal)),
      { onSuccess: (found) => [found, ""] as const, onFailure: ({ message }) => [undefined, message] as const }
    )
    const advice = `${trouble} ${adviceAfter(found ? undefined : refusal)}`.trim()
    if (found === undefined && own === before) return yield* Effect.fail({ message: advice })
    held = found ?? held
    const tokens = held?.login.tokens
    return {
      headers: { ...own.headers, ...(tokens && { authorization: `Bearer ${tokens.access}` }) },
      expires: tokens?.expires,
      borrowed: found?.from === "store",
      advice
    }
  })
}
