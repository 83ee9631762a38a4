/**
 * Keeps named callers apart. The server sees only the bridge, so what it hands out to one caller, a `requestState` or a
 * task's id, would work for any other. The bridge seals each to its caller, and holds nothing.
 *
 * A task must keep its id from one answer to the next, so the same value always gives the same seal: the IV is a MAC of
 * what is sealed. The format is `c1.`, the IV, a dot, and the AES-GCM ciphertext of the value's JSON, both in Base64url.
 */
import * as Effect from "effect/Effect"
import * as Base64Url from "effect/encoding/Base64Url"
import * as Option from "effect/Option"
import type { Filter } from "../protocol/Changes.ts"
import { RpcError } from "../protocol/Errors.ts"
import { Code, type JsonObject } from "../protocol/JsonRpc.ts"
import { askingMethods } from "../protocol/Rounds.ts"
import * as Tasks from "../protocol/Tasks.ts"
import { itemsOf } from "../protocol/translate/Edit.ts"
import { bytesOf, cipher, ivBytes, keyBytes, partsOf } from "../runtime/Seal.ts"
import type { Backend, Job } from "../server/Backend.ts"

type Member = "requestState" | "taskId"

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

const callerOf = ({ sender: { peer } }: Job): string | undefined => (peer.era === "modern" ? peer.caller : undefined)

/** The same job with other params. Its `send` must go on following the original's. */
const withParams = (job: Job, params: JsonObject): Job => ({
  request: { ...job.request, params },
  sender: job.sender,
  headers: job.headers,
  get send() {
    return job.send
  },
  notify: (method, body) => job.notify(method, body)
})

/** Wraps a backend. Requests from no named caller pass through. */
export const apart = (backend: Backend, secret: string | undefined): Backend => {
  // Made on first use, because some runtimes allow no randomness while a module loads.
  let derived: ReturnType<typeof keysOf> | undefined
  const keys = (): ReturnType<typeof keysOf> => (derived ??= keysOf(secret))

  const close = (caller: string, member: Member, value: unknown): Effect.Effect<string> =>
    Effect.promise(async () => {
      const { aes, mac } = await keys()
      const digest = await crypto.subtle.sign("HMAC", mac, bytesOf(JSON.stringify([caller, member, value])))
      const iv = new Uint8Array(digest, 0, ivBytes)
      const sealed = await crypto.subtle.encrypt(cipher(iv, [caller, member]), aes, bytesOf(JSON.stringify(value)))
      return `${prefix}${Base64Url.encode(iv)}.${Base64Url.encode(new Uint8Array(sealed))}`
    })

  const open = (caller: string, member: Member, seal: unknown): Effect.Effect<string, RpcError> =>
    Effect.tryPromise({
      try: async () => {
        const [iv, sealed] = partsOf(seal, prefix)
        const plain = await crypto.subtle.decrypt(cipher(iv, [caller, member]), (await keys()).aes, sealed)
        return JSON.parse(new TextDecoder().decode(plain)) as string
      },
      catch: () => new RpcError({ code: Code.InvalidParams, message: refusals[member] })
    })

  /** Seals or opens one member, if it is there. */
  const change = <E>(
    how: (caller: string, member: Member, value: unknown) => Effect.Effect<string, E>,
    caller: string,
    member: Member | undefined,
    body: JsonObject
  ): Effect.Effect<JsonObject, E> =>
    member === undefined || body[member] === undefined
      ? Effect.succeed(body)
      : Effect.map(how(caller, member, body[member]), (value) => ({ ...body, [member]: value }))

  const serve = Effect.fnUntraced(function* (job: Job, caller: string) {
    const { method, params = {} } = job.request
    const given = Tasks.owns(method) ? "taskId" : askingMethods.includes(method) ? "requestState" : undefined
    const result = yield* backend.serve(withParams(job, yield* change(open, caller, given, params)))
    const isTask = Tasks.owns(method) || result.resultType === "task"
    return yield* change(
      close,
      caller,
      isTask ? "taskId" : result.resultType === "input_required" ? "requestState" : undefined,
      result
    )
  })

  const watch = Effect.fnUntraced(function* (
    ...[job, filter, tell, caller]: [...Parameters<Backend["watch"]>, string]
  ) {
    // Another caller's task is left out of the acknowledgement, as one that does not exist would be.
    const opened = yield* Effect.forEach(itemsOf(filter.taskIds), (id) => Effect.option(open(caller, "taskId", id)))
    const own = filter.taskIds === undefined ? filter : { ...filter, taskIds: opened.flatMap(Option.toArray) }
    const honoured: Filter = yield* backend.watch(job, own, ({ params = {}, ...told }) =>
      Effect.flatMap(change(close, caller, Tasks.owns(told.method) ? "taskId" : undefined, params), (sealed) =>
        tell({ ...told, params: sealed })
      )
    )
    if (honoured.taskIds === undefined) return honoured
    return {
      ...honoured,
      taskIds: yield* Effect.forEach(itemsOf(honoured.taskIds), (id) => close(caller, "taskId", id))
    }
  })

  return {
    ...backend,
    serve: (job) => {
      const caller = callerOf(job)
      return caller === undefined ? backend.serve(job) : serve(job, caller)
    },
    watch: (job, filter, tell) => {
      const caller = callerOf(job)
      return caller === undefined ? backend.watch(job, filter, tell) : watch(job, filter, tell, caller)
    }
  }
}
