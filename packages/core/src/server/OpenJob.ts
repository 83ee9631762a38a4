/** A `Job` while it runs. It is a class so that a request costs one small object. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type { Headers } from "../protocol/Headers.ts"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import { exceeds, overLimit } from "../protocol/Limits.ts"
import { allows } from "../protocol/Revision.ts"
import * as Weight from "../protocol/Weight.ts"
import * as Log from "../runtime/Log.ts"
import type { Job, Send, Sender } from "./Backend.ts"
import { Claim } from "./Budget.ts"
import type { State } from "./State.ts"

/** Make it in the fiber that does the request's work. */
export class OpenJob implements Job {
  readonly request: JsonRpc.Request
  readonly sender: Sender
  readonly headers: Headers | undefined
  readonly posted: Headers | undefined
  /** Cleared when the request has its response, after which nothing more is sent for it. */
  send: Send | undefined
  readonly #state: State
  readonly #claim: Claim | undefined
  readonly #fiber = Fiber.getCurrent()

  constructor(state: State, { request, sender, headers, posted, send }: Omit<Job, "notify" | "keep">, claim?: Claim) {
    this.request = request
    this.sender = sender
    this.headers = headers
    this.posted = posted
    this.send = send
    this.#state = state
    this.#claim = claim
  }

  keep(): () => void {
    const kept = new Claim(this.sender.account, this.#claim?.bytes)
    return () => kept.release()
  }

  notify(method: string, params: JsonRpc.JsonObject | undefined): Effect.Effect<void> {
    return Effect.suspend(() => {
      const { inFlight, limits, codec } = this.#state
      if (this.send === undefined || inFlight.wasCancelled(this.#fiber)) return Effect.void
      if (!allows(this.sender.revision, method)) return Effect.void
      const text = codec.stringify(JsonRpc.notification(method, params))
      const passed = exceeds(text, limits.messageBytes)
        ? "messageBytes"
        : this.sender.account.refusal(Weight.ofUnsent(text), "reply") && "memoryBytes"
      return passed ? Log.warning(overLimit(`A ${method} was not sent: it`, passed, limits)) : this.send(text)
    })
  }
}
