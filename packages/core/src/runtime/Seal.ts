/** Seals `requestState`, which passes through the client: it can neither read it, change it, nor use it elsewhere. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Base64Url from "effect/encoding/Base64Url"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import { RpcError } from "../protocol/Errors.ts"
import { Code } from "../protocol/JsonRpc.ts"
import * as RealWork from "./RealWork.ts"

/** What a call carries from one round to the next. */
export interface Carried {
  readonly round: number
  /** Each question so far: its key, its `digest`, and its answer once there is one. */
  readonly asked: ReadonlyArray<readonly [string, { readonly digest: string; readonly answer?: unknown }]>
  /** The results of `once`. They are boxed because a result may be undefined. */
  readonly kept: ReadonlyArray<readonly [string, { readonly value?: unknown }]>
}

/** `binding` names the caller and the request. State opens only under an equal one. */
export interface Seal<A = Carried> {
  readonly close: (carried: A, binding: unknown) => Effect.Effect<string>
  readonly open: (state: unknown, binding: unknown) => Effect.Effect<A, RpcError>
}

/** The version of the format, which is the IV and then the AES-GCM ciphertext of JSON. */
const prefix = "1."
export const ivBytes = 12

export const bytesOf = (text: string): Uint8Array<ArrayBuffer> => new TextEncoder().encode(text)

/** A client may write the same params in another order when it retries. */
export const canonical = (value: unknown): string =>
  JSON.stringify(value, (_key, inner: unknown) =>
    Predicate.isObject(inner) ? Object.fromEntries(Object.entries(inner).sort(([a], [b]) => (a < b ? -1 : 1))) : inner
  )

/** Stands for a question in the state, which would otherwise grow by the whole of it. */
export const digest = (value: unknown): Effect.Effect<string> =>
  RealWork.run(async () =>
    Base64Url.encode(new Uint8Array(await crypto.subtle.digest("SHA-256", bytesOf(canonical(value)))))
  )

const refusal = (why: string): RpcError =>
  new RpcError({ code: Code.InvalidParams, message: `The requestState ${why}. Start the call again without it.` })

/** The bytes of a key for one purpose. With no secret they are random, so that nobody else has them. */
export const keyBytes = (purpose: string, secret: string | undefined): Promise<ArrayBuffer> =>
  crypto.subtle.digest(
    "SHA-256",
    secret ? bytesOf(`mcp-negotiate ${purpose} ${secret}`) : crypto.getRandomValues(new Uint8Array(32))
  )

export const cipher = (iv: Uint8Array<ArrayBuffer>, binding: unknown): AesGcmParams => ({
  name: "AES-GCM",
  iv,
  additionalData: bytesOf(canonical(binding))
})

/** The IV and the ciphertext of a seal. Throws unless it is of the version that `version` starts. */
export const partsOf = (
  seal: unknown,
  version: string
): readonly [Uint8Array<ArrayBuffer>, Uint8Array<ArrayBuffer>] => {
  const parts = typeof seal === "string" && seal.startsWith(version) ? seal.split(".", 4).slice(1) : []
  const [iv, sealed, extra] = parts.map((part) => new Uint8Array(Result.getOrThrow(Base64Url.decode(part))))
  if (iv === undefined || sealed === undefined || extra !== undefined) throw new TypeError("Not sealed here.")
  return [iv, sealed]
}

export const make = <A extends object = Carried>(secret: string | undefined, ttlMs: number): Seal<A> => {
  // Made on first use, because some runtimes allow no randomness while a module loads.
  let derived: Promise<CryptoKey> | undefined
  const key = (): Promise<CryptoKey> =>
    (derived ??= keyBytes("requestState", secret).then((raw) =>
      crypto.subtle.importKey("raw", raw, "AES-GCM", false, ["encrypt", "decrypt"])
    ))

  return {
    close: Effect.fnUntraced(function* (carried, binding) {
      const plain = bytesOf(JSON.stringify({ ...carried, expires: (yield* Clock.currentTimeMillis) + ttlMs }))
      const iv = crypto.getRandomValues(new Uint8Array(ivBytes))
      const sealed = yield* RealWork.run(async () => crypto.subtle.encrypt(cipher(iv, binding), await key(), plain))
      return `${prefix}${Base64Url.encode(iv)}.${Base64Url.encode(new Uint8Array(sealed))}`
    }),

    open: Effect.fnUntraced(function* (state, binding) {
      const plain = yield* RealWork.attempt(async () => {
        const [iv, sealed] = partsOf(state, prefix)
        return crypto.subtle.decrypt(cipher(iv, binding), await key(), sealed)
      }).pipe(Effect.mapError(() => refusal("was changed, or belongs to another request, caller or server")))
      const carried = JSON.parse(new TextDecoder().decode(plain)) as A & { readonly expires: number }
      return (yield* Clock.currentTimeMillis) < carried.expires ? carried : yield* refusal("has expired")
    })
  }
}
