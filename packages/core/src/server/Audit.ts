/** Tells an observer what came of each request, whether it was served or refused. */
import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { Observer, RequestActivity } from "../protocol/Activity.ts"
import { implementationOf, Meta, metaOf } from "../protocol/Envelope.ts"
import { type Headers, versionOf } from "../protocol/Headers.ts"
import type { Request } from "../protocol/JsonRpc.ts"
import { isVersion } from "../protocol/Revision.ts"
import { stopwatch } from "../runtime/Telemetry.ts"
import type { Sender } from "./Backend.ts"
import type { Outgoing } from "./Outgoing.ts"

export interface Audit {
  /** Learns whose a request is. */
  readonly accepted: (request: Request, sender: Sender) => void
  /** Reports on the handling of a request, or of something that could not be read as one. */
  readonly watch: (handling: Effect.Effect<Outgoing>, request?: Request, headers?: Headers) => Effect.Effect<Outgoing>
}

type Who = Pick<RequestActivity, "client" | "version" | "serverVersion">

const known = ({ peer, serverVersion }: Sender): Who => ({
  client: peer.clientInfo?.name ?? null,
  version: peer.version,
  serverVersion: serverVersion ?? null
})

/** A request that was refused has only its own word for who sent it. */
const claimed = (request: Request | undefined, headers: Headers | undefined): Who => {
  const meta = metaOf(request?.params)
  const offer = request?.method === "initialize" ? request.params : undefined
  const version = meta[Meta.version] ?? offer?.protocolVersion ?? (headers && versionOf(headers))
  return {
    client: implementationOf(meta[Meta.clientInfo] ?? offer?.clientInfo)?.name ?? null,
    version: isVersion(version) ? version : null,
    serverVersion: null
  }
}

const endOf = (exit: Exit.Exit<Outgoing>): Pick<RequestActivity, "outcome" | "code" | "status"> => {
  if (!Exit.isSuccess(exit)) return { outcome: Exit.hasDies(exit) ? "failed" : "cancelled" }
  const { outcome = "cancelled", code, status } = exit.value
  return { outcome, code, status: outcome === "refused" ? status : undefined }
}

export const make = (observer: Observer, clock: Clock.Clock): Audit => {
  const senders = new WeakMap<Request, Sender>()
  return {
    accepted: (request, sender) => void senders.set(request, sender),
    watch: (handling, request, headers) => {
      const elapsed = stopwatch(clock)
      return Effect.onExit(handling, (exit) => {
        const sender = request && senders.get(request)
        observer({
          event: "request",
          ...(sender === undefined ? claimed(request, headers) : known(sender)),
          method: request?.method ?? null,
          ms: elapsed(),
          ...endOf(exit)
        })
        return Effect.void
      })
    }
  }
}
