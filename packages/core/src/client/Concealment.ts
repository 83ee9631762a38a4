/** Strikes a client's credentials from what a server says went wrong. Other results pass as they are. */
import type { Headers } from "../protocol/Headers.ts"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import type { Limits } from "../protocol/Limits.ts"

export interface Concealment {
  /** Takes note of the credentials among some headers. */
  readonly learn: (headers: Headers) => void
  readonly text: (text: string) => string
  readonly frame: (frame: JsonRpc.Frame, limits: Limits) => JsonRpc.Frame
}

/** Other headers name a tenant or a version, which an error must be able to repeat. */
const secretName = /auth|key|token|secret|passw|cookie|jwt|credential|signature/i
/** Anything shorter would match innocent text. */
const shortest = 8
/** A long call may be answered under a token that has been replaced many times since. */
const remembered = 64

const spellingsOf = (secret: string): ReadonlyArray<string> => [
  secret,
  secret.replaceAll("/", "\\/"),
  new URLSearchParams({ "": secret }).toString().slice(1)
]

const isComplaint = (parsed: JsonRpc.Parsed): boolean => {
  if (parsed._tag === "Batch") return parsed.items.some(isComplaint)
  if (parsed._tag === "Response") return parsed.message.error !== undefined || parsed.message.result?.isError === true
  return parsed._tag === "Invalid" || parsed.message.method === "notifications/message"
}

export const make = (): Concealment => {
  let secrets: ReadonlyArray<string> = []
  const text = (given: string): string => secrets.reduce((left, secret) => left.replaceAll(secret, "[hidden]"), given)
  return {
    learn: (headers) => {
      const words = Object.entries(headers).flatMap(([name, value = ""]) =>
        secretName.test(name) ? value.split(/[\s;,"]+/) : []
      )
      const found = words.filter(({ length }) => length >= shortest).flatMap(spellingsOf)
      secrets = [...new Set([...found, ...secrets])].slice(0, remembered)
    },
    text,
    frame: (frame, limits) =>
      typeof frame === "string" &&
      secrets.some((secret) => frame.includes(secret)) &&
      isComplaint(JsonRpc.parse(frame, limits))
        ? text(frame)
        : frame
  }
}
