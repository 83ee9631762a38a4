/** An endpoint's `authorize` and `authenticate` hooks as one check. Whatever a hook gives by accident admits nobody. */
import * as Effect from "effect/Effect"
import type { Denial } from "../machines/server/HttpAdmission.ts"
import type { Headers } from "../protocol/Headers.ts"
import type { JsonObject } from "../protocol/JsonRpc.ts"
import * as Log from "../runtime/Log.ts"
import type { HttpOptions } from "../services/HttpEndpoint.ts"

/** Whom a request was let in as. */
export interface Identity {
  readonly name: string | undefined
  readonly claims: JsonObject | undefined
}

export const nobody: Identity = { name: undefined, claims: undefined }

export type Check = (headers: Headers) => Effect.Effect<Identity, Denial>

type Authorize = NonNullable<HttpOptions["authorize"]>
type Authenticate = NonNullable<HttpOptions["authenticate"]>

/** Another realm's object has that realm's `Object.prototype`, so this goes by shape. `tokens.__proto__` is none. */
const isPlain = (value: unknown): value is JsonObject => {
  if (Object.prototype.toString.call(value) !== "[object Object]") return false
  const parent = Object.getPrototypeOf(value) as object | null
  return parent === null ? !isRoot(value as object) : isRoot(parent)
}

const isRoot = (value: object): boolean =>
  Object.getPrototypeOf(value) === null && Object.hasOwn(value, "isPrototypeOf")

const own = (value: JsonObject, key: string): unknown => (Object.hasOwn(value, key) ? value[key] : undefined)

const isErrorStatus = (status: unknown): status is number =>
  typeof status === "number" && Number.isInteger(status) && status >= 400 && status <= 599

/** RFC 6750 names an error only to a client that has shown a token. */
const unauthorized = ({ authorization = "" }: Headers): Denial =>
  /^Bearer +\S/i.test(authorization)
    ? { status: 401, message: "The token was not accepted.", challenge: 'Bearer error="invalid_token"' }
    : { status: 401, message: "Credentials are missing, or were not accepted.", challenge: "Bearer" }

const denialOf = (refusal: unknown, headers: Headers): Denial => {
  const usual = unauthorized(headers)
  const { status, message, challenge } = Object(refusal) as JsonObject
  if (!isErrorStatus(status)) return usual
  return {
    status,
    message: typeof message === "string" ? message : "The request was refused.",
    challenge: typeof challenge === "string" ? challenge : status === 401 ? usual.challenge : undefined
  }
}

const judge = (given: unknown, headers: Headers): Effect.Effect<Identity, Denial> => {
  if (!isPlain(given)) return Effect.fail(unauthorized(headers))
  // A refusal may well say whom it refuses.
  if (given.status !== undefined) return Effect.fail(denialOf(given, headers))
  const name = own(given, "name")
  return typeof name === "string" && name !== ""
    ? Effect.succeed({ name, claims: (own(given, "claims") ?? undefined) as Identity["claims"] })
    : Effect.fail(unauthorized(headers))
}

// With `pipe`, here and below, a hook that gives no Effect is a defect.
const authorizing =
  (authorize: Authorize): Check =>
  (headers) =>
    authorize(headers).pipe(
      Effect.mapError((refusal) => denialOf(refusal, headers)),
      Effect.flatMap((given) => judge(given, headers))
    )

/** The hooks that need no more warning. A fleet gives one hook to many endpoints. */
const warned = new WeakSet<Authenticate>()

/** Marks a hook that admits callers without a name on purpose, as the check of one shared token does. */
export const nameless = (authenticate: Authenticate): Authenticate => {
  warned.add(authenticate)
  return authenticate
}

const warning =
  "authenticate admitted a caller with no name. It admits whoever it gives undefined for, even one with a wrong token. It is deprecated: use authorize, which refuses such callers."

const authenticating =
  (authenticate: Authenticate): Check =>
  (headers) =>
    authenticate(headers).pipe(
      Effect.flatMap((name) => {
        const identity = { name, claims: undefined }
        if (name || warned.has(authenticate)) return Effect.succeed(identity)
        warned.add(authenticate)
        return Effect.as(Log.warning(warning), identity)
      })
    )

/** Undefined if the endpoint asks for no credentials. Of two hooks, neither is skipped, since either may be the guard. */
export const make = ({ authorize, authenticate }: HttpOptions): Check | undefined => {
  if (authorize === undefined) return authenticate === undefined ? undefined : authenticating(authenticate)
  const check = authorizing(authorize)
  if (authenticate === undefined) return check
  return (headers) => authenticate(headers).pipe(Effect.flatMap(() => check(headers)))
}
