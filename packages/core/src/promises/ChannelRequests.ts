/**
 * What the SDK's `Client` tells its transport beside the messages, which its HTTP transports depend on: the version
 * that was agreed, and which request's stream to abort. A stream of ours is told neither, so both are read off the messages.
 */
import { fieldsOf, Meta, metaOf } from "../protocol/Envelope.ts"
import type { JsonObject } from "../protocol/JsonRpc.ts"
import { isVersion } from "../protocol/Revision.ts"
import type { ChannelLike } from "./ChannelLike.ts"

export interface ChannelRequests {
  /** Hands a message to the transport. */
  readonly send: (message: unknown) => Promise<unknown>
  /** Must see each of the peer's messages before the client does. */
  readonly heard: (message: unknown) => void
}

interface Pending {
  readonly method: unknown
  /** The version that a modern request named. */
  readonly version: unknown
  readonly stream: AbortController | undefined
}

const acceptedIn = (result: JsonObject, { method, version }: Pending): unknown => {
  if (method === "initialize") return result.protocolVersion
  // A legacy server may answer the probe too.
  const { supportedVersions: listed } = result
  return method !== "server/discover" || (Array.isArray(listed) && listed.includes(version)) ? version : undefined
}

/** `onBroken` is called when a request's own stream has ended with no response in it. */
export const make = (transport: ChannelLike, onBroken: () => void): ChannelRequests => {
  // By the id as text, since some servers turn every id into a string.
  const pending = new Map<string, Pending>()
  let agreed: string | undefined

  const take = (id: unknown): Pending | undefined => {
    if (typeof id !== "string" && typeof id !== "number") return undefined
    const request = pending.get(String(id))
    pending.delete(String(id))
    return request
  }

  const send = async (message: unknown): Promise<unknown> => {
    const { id, method, params } = fieldsOf(message)
    const cancelled = method === "notifications/cancelled" ? take(fieldsOf(params).requestId) : undefined
    if (cancelled?.stream !== undefined) return cancelled.stream.abort()

    const version = metaOf(fieldsOf(params))[Meta.version]
    const isRequest = typeof id === "string" || typeof id === "number"
    const isModern = isRequest && version !== undefined
    const stream = isModern && transport.hasPerRequestStream === true ? new AbortController() : undefined
    if (isModern || (isRequest && method === "initialize")) pending.set(String(id), { method, version, stream })
    if (stream === undefined) return transport.send(message)

    const onRequestStreamEnd = (): void => take(id) && onBroken()
    try {
      return await transport.send(message, { requestSignal: stream.signal, onRequestStreamEnd })
    } catch (error) {
      if (!stream.signal.aborted) throw error
    }
  }

  const heard = (message: unknown): void => {
    const { id, method, result } = fieldsOf(message)
    const request = method === undefined ? take(id) : undefined
    const version = request && result ? acceptedIn(fieldsOf(result), request) : undefined
    if (isVersion(version) && version !== agreed) transport.setProtocolVersion?.((agreed = version))
  }

  return { send, heard }
}
