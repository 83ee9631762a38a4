/**
 * Seals what a server hands out to the caller that it is for.
 *
 * A task must keep its id from one answer to the next, so the same value always gives the same seal: the IV is a MAC of
 * what is sealed. The format is `c1.`, the IV, a dot, and the AES-GCM ciphertext of the value's JSON, both in Base64url.
 */
import * as Effect from "effect/Effect"
import * as Base64Url from "effect/encoding/Base64Url"
import { RpcError } from "../protocol/Errors.ts"
import { Code } from "../protocol/JsonRpc.ts"
import { bytesOf, cipher, ivBytes, keyBytes, partsOf } from "../runtime/Seal.ts"
import * as RealWork from "../runtime/RealWork.ts"

export type Member = "requestState" | "taskId"

export type Change = (caller: string, member: Member, value: unknown) => Effect.Effect<string, RpcError>

export interface CallerSeal {
  readonly close: (...what: Parameters<Change>) => Effect.Effect<string>
  readonly open: Change
}

const prefix = "c1."

const refusals: Record<Member, string> = {
  requestState:
    "The requestState was changed, or belongs to another caller or bridge. Start the call again without it.",
  taskId: "Task not found: the taskId was changed, or belongs to another caller or bridge."
}

const keysOf = async (secret: string | undefined): Promise<{ readonly aes: CryptoKey; readonly mac: CryptoKey }> => ({
  aes: await crypto.subtle.importKey("raw", await keyBytes("caller cipher", secret), "AES-GCM", false, [
    "encrypt",
    "decrypt"
  ]),
  mac: await crypto.subtle.importKey(
    "raw",
    await keyBytes("caller iv", secret),
    { name: "HMAC", hash: "SHA-256" },
    false,
    ["sign"]
  )
})

export const make = (secret: string | undefined): CallerSeal => {
  // Made on first use, because some runtimes allow no randomness while a module loads.
  let derived: ReturnType<typeof keysOf> | undefined
  const keys = (): ReturnType<typeof keysOf> => (derived ??= keysOf(secret))

  const close = (caller: string, member: Member, value: unknown): Effect.Effect<string> =>
    RealWork.run(async () => {
      const { aes, mac } = await keys()
      const digest = await crypto.subtle.sign("HMAC", mac, bytesOf(JSON.stringify([caller, member, value])))
      const iv = new Uint8Array(digest, 0, ivBytes)
      const sealed = await crypto.subtle.encrypt(cipher(iv, [caller, member]), aes, bytesOf(JSON.stringify(value)))
      return `${prefix}${Base64Url.encode(iv)}.${Base64Url.encode(new Uint8Array(sealed))}`
    })

  const open = (caller: string, member: Member, seal: unknown): Effect.Effect<string, RpcError> =>
    RealWork.attempt(async () => {
      const [iv, sealed] = partsOf(seal, prefix)
      const plain = await crypto.subtle.decrypt(cipher(iv, [caller, member]), (await keys()).aes, sealed)
      return JSON.parse(new TextDecoder().decode(plain)) as string
    }).pipe(Effect.mapError(() => new RpcError({ code: Code.InvalidParams, message: refusals[member] })))

  return { close, open }
}
