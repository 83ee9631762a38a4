/** Runs the detection machine once: it carries out the commands and feeds back what happens. It holds no policy. */
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as Queue from "effect/Queue"
import * as Detection from "../machines/client/Detection.ts"
import type { Decision } from "../protocol/Decision.ts"
import type { ClientError } from "../protocol/Errors.ts"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import type { Revision } from "../protocol/Revision.ts"
import type { Fork } from "../runtime/Background.ts"
import { errorOf } from "./Failures.ts"
import type { Memory } from "./Memory.ts"
import type { RequestEncoder } from "./RequestEncoder.ts"
import type { Reply, Terms } from "./Channel.ts"
import type { Channels } from "./Channels.ts"

export interface Options {
  readonly config: Detection.Config
  readonly revisionOf: (version: string) => Revision
  readonly encoder: RequestEncoder
  readonly memory: Memory
  readonly fork: Fork
  readonly channels: Channels
}

export interface Settled {
  readonly verdict: Detection.Verdict
  readonly terms: Terms
}

/** Negotiates, and appends each decision to `trace`. */
export const run = Effect.fnUntraced(function* (
  options: Options,
  prior: Detection.Prior | undefined,
  trace: Array<Decision>
) {
  const { config, revisionOf, encoder, memory, fork, channels } = options
  const scope = yield* Effect.scope
  // The machine sends a bounded number of messages, so only a flood of stray errors can fill this.
  const events = yield* Queue.dropping<Detection.Event>(256)
  const feed = (event: Detection.Event): void => void Queue.offerUnsafe(events, event)
  const timers = new Map<Detection.Timer, Fiber.Fiber<void>>()
  const start = Effect.forkIn(scope, { startImmediately: true })
  let state = Detection.initial(config)
  let offer: Terms | undefined

  yield* Effect.acquireRelease(
    Effect.sync(() => channels.watch(feed)),
    () => Effect.sync(() => channels.watch(undefined))
  )

  const send = ({ ref, method, version, headerless }: Detection.Sent): Effect.Effect<unknown> => {
    const channel = channels.current()
    const revision = revisionOf(version)
    const heard = ({ answer, session }: Reply): void => {
      if (method === "initialize" && state.open.some((sent) => sent.ref === ref)) offer = { revision, session }
      // A stream's end is one event, however many requests it leaves unanswered.
      if (channel.kind === "exchange" || answer.fault === undefined) feed({ _tag: "Answer", ref, answer })
    }
    if (method === "notifications/initialized") {
      const told = channel.tell(JsonRpc.notification(method), { revision, session: offer?.session, headerless })
      // On a stream the machine settles at once, and the notification must outlive the negotiation.
      return channel.kind === "stream"
        ? Effect.sync(() => fork(told))
        : start(Effect.map(told, (answer) => heard({ answer })))
    }
    const message =
      method === "initialize" ? encoder.initialize(revision) : encoder.request(method, undefined, revision)
    return start(
      Effect.map(
        channel.call({ message, text: JSON.stringify(message), terms: { revision }, purpose: "negotiation" }),
        heard
      )
    )
  }

  const stored = prior === undefined ? yield* memory.recall : undefined
  let event: Detection.Event = {
    _tag: "Start",
    prior: stored === undefined ? prior : { _tag: "Stored", version: stored }
  }
  for (; ; event = yield* Queue.take(events)) {
    const step = Detection.step(state, event)
    state = step.state
    if (step.decision !== undefined) trace.push(step.decision)
    for (const command of step.commands) {
      switch (command._tag) {
        case "Send":
          yield* send(command)
          break
        case "StartTimer": {
          const { timer, ms } = command
          timers.set(timer, yield* start(Effect.map(Effect.sleep(ms), () => feed({ _tag: "Timer", timer }))))
          break
        }
        case "StopTimer":
          timers.get(command.timer)?.interruptUnsafe()
          break
        case "Connect":
          // What the old stream said last is no evidence about the new one.
          for (const queued of yield* Queue.clear(events)) if (queued._tag === "Timer") feed(queued)
          channels.connect(command.via)
          break
        case "Remember":
          yield* memory.remember(command.version)
          break
        case "Forget":
          yield* memory.forget
          break
        case "Settle": {
          const { verdict } = command
          const session = verdict.era === "legacy" ? offer?.session : undefined
          const terms = { revision: revisionOf(verdict.version), session, headerless: verdict.headerless }
          return { verdict, terms } satisfies Settled as Settled
        }
        case "Fail":
          channels.watch(undefined)
          yield* channels.disconnect(offer)
          return yield* Effect.fail<ClientError>(errorOf(command.failure, trace))
      }
    }
  }
}, Effect.scoped)
