/** Changes one server's stored login, in turn with the other processes that share it. */
import * as Authorization from "./Authorization.ts"
import * as Discovery from "./Discovery.ts"
import * as Endpoints from "./Endpoints.ts"
import { isNewer, isRenewable, type Login, type Slot } from "./Login.ts"
import type { LoginOptions } from "./Options.ts"
import type { Web } from "./Web.ts"

export { make as web } from "./Web.ts"

export interface Place {
  readonly web: Web
  readonly slot: Slot
  readonly signal: AbortSignal
}

/** A login with tokens, and where they came from. */
export interface Found {
  readonly login: Login
  readonly from: "store" | "refresh" | "login"
}

/** A server that cannot be asked is taken to be where it was: the refresh token goes only to its issuer anyway. */
const hasMoved = async ({ web, signal }: Place, { issuer }: Login, leads: Discovery.Leads): Promise<boolean> => {
  const { issuers = [] } = (await Discovery.resource(web, leads, signal).catch(() => undefined)) ?? {}
  return issuers.length > 0 && !issuers.some((other) => Discovery.isSameIssuer(other, issuer))
}

/** Tokens in place of those of `stale`, if they can be had with no user. `leads` come of a server's refusal. */
export const refresh = (place: Place, stale: Login | undefined, leads?: Discovery.Leads): Promise<Found | undefined> =>
  place.slot.inTurn("tokens", place.signal, async () => {
    const { web, slot, signal } = place
    const stored = await slot.read()
    if (stored === undefined) return undefined
    if (isNewer(stored, stale)) return { login: stored, from: "store" }
    if (!isRenewable(stored) || (leads !== undefined && (await hasMoved(place, stored, leads)))) return undefined
    signal.throwIfAborted()
    try {
      const login = await Endpoints.renew(web, stored)
      await slot.write(login)
      return { login, from: "refresh" }
    } catch (cause) {
      const isVoid = cause instanceof Endpoints.Declined && cause.code === "invalid_grant"
      if (isVoid) await slot.write({ ...stored, tokens: undefined })
      throw cause
    }
  })

/** Whether a refresh failed in a way that a new login may cure, and that will not pass by itself. */
export const isFinal = (cause: unknown): boolean =>
  cause instanceof Endpoints.Declined && !/^(server_error|temporarily_unavailable|slow_down)$/.test(cause.code)

/** Logs in, and stores the result. */
export const logIn = async (
  { web, slot, signal }: Place,
  options: LoginOptions,
  occasion: Authorization.Occasion
): Promise<Login> => {
  // A store that cannot be written should be found out before the user has been asked for anything.
  await slot.inTurn("tokens", signal, () => Promise.resolve())
  const login = await Authorization.run(web, options, occasion, signal)
  await slot.inTurn("tokens", signal, () => slot.write(login))
  return login
}

export const revoke = async ({ web, signal }: Place, login: Login): Promise<void> => {
  const token = login.tokens?.refresh ?? login.tokens?.access
  if (token !== undefined && login.revocationEndpoint !== undefined) await Endpoints.revoke(web, login, token, signal)
}
