/** Runs the `Agreement` machine: it carries out the commands and feeds back what happens. It holds no policy. */
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import * as Agreement from "../machines/client/Agreement.ts"
import { answering, awaitsStray, standing } from "../machines/client/agreement/Moves.ts"
import type { Observer } from "../protocol/Activity.ts"
import type { ClientError } from "../protocol/Errors.ts"
import type { Fault } from "../protocol/Fault.ts"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import type { Limits } from "../protocol/Limits.ts"
import type { Fork } from "../runtime/Background.ts"
import { Roster } from "../runtime/Roster.ts"
import * as Telemetry from "../runtime/Telemetry.ts"
import type { Transport } from "../services/Transport.ts"
import type { Channel, Received } from "./Channel.ts"
import * as ExchangeChannel from "./ExchangeChannel.ts"
import type { Intake } from "../services/Intake.ts"
import * as Wait from "../runtime/Wait.ts"
import { errorOf } from "./Failures.ts"
import type { Inbox } from "./Inbox.ts"
import * as Leases from "./Leases.ts"
import type { Memory } from "./Memory.ts"
import type { RequestEncoder } from "./RequestEncoder.ts"
import * as StreamChannel from "./StreamChannel.ts"
import type { Stopwatch, Timeouts } from "./Timeouts.ts"
import * as Tracing from "./Tracing.ts"

type Command<Tag> = Extract<Agreement.Command, { _tag: Tag }>

export type Delivered = Command<"Deliver">

/** A call, with the means to carry out the commands that concern it. */
export interface Errand {
  readonly wish: Agreement.Wish
  readonly send: (command: Command<"Send">, channel: Channel) => Effect.Effect<Received, ClientError>
  readonly relist: () => Effect.Effect<unknown, unknown>
  readonly stopwatch?: Stopwatch | undefined
}

export interface Driver {
  readonly run: (errand: Errand) => Effect.Effect<Delivered, ClientError>
  readonly state: () => Agreement.State
  /** The described agreement, if a call that wished for it would not have to wait. */
  readonly standing: () => Agreement.Agreed | undefined
  readonly leaseOf: Leases.Leases["of"]
}

export interface Options extends Pick<Leases.Options, "prepare"> {
  readonly initial: Agreement.State
  readonly transport: Transport
  readonly limits: Limits
  readonly codec: JsonRpc.Codec
  readonly encoder: RequestEncoder
  readonly inbox: Inbox
  readonly memory: Memory
  readonly timeouts: Timeouts
  readonly fork: Fork
  readonly intake?: Intake | undefined
  /** Hears of each stream that ends under a verdict, or whose end makes a negotiation fail. */
  readonly onLoss?: ((loss: Pick<Fault, "message" | "stderr">) => void) | undefined
  /** Is told of each negotiation. */
  readonly observer?: Observer | undefined
}

/** Wakes a fiber that waits. */
type Bell = (wake: Effect.Effect<void>) => void

/** A caller starts its call's work itself, so that the work has its services, its span and its async context. */
interface Waiting {
  readonly errand: Errand
  readonly context: Context.Context<never>
  bell: Bell | undefined
  due: ((waiting: Waiting) => Fiber.Fiber<unknown, unknown>) | undefined
  work: Fiber.Fiber<unknown, unknown> | undefined
  outcome: Effect.Effect<Delivered, ClientError> | undefined
}

export const make: (options: Options) => Effect.Effect<Driver, never, Scope.Scope> = Effect.fnUntraced(function* (
  options: Options
) {
  const { transport, codec, encoder, memory, timeouts, fork } = options
  const services = yield* Effect.context<never>()
  const exchanges = transport.kind === "exchange" ? ExchangeChannel.make(transport, options) : undefined
  const calls = new Roster<number, Waiting>()
  const sends = new Roster<number, ReadonlyArray<Fiber.Fiber<unknown, unknown>>>()
  const timers = new Map<Agreement.Timer, Fiber.Fiber<void>>()
  /** Messages that are being cancelled, and sessions that are being ended. Closing waits for them. */
  const farewells = new Set<Fiber.Fiber<unknown, unknown>>()
  const events: Array<Agreement.Event> = []
  const bells: Array<Bell> = []
  let state = options.initial
  let stream: StreamChannel.StreamChannel | undefined
  let negotiation: Telemetry.Negotiation | undefined
  /** The last of the slow commands, which run in turn. What is commanded of a call after one waits for it. */
  let chore: Fiber.Fiber<unknown> | undefined
  /** The `ref` of the probe whose reply last opened as an event stream, until that holds a message. */
  let emptyStream: number | undefined
  let lastCall = 0

  const channelOf = (id: number | null): Channel => (id === null ? exchanges : stream) as Channel
  const leases = Leases.make({ ...options, exchanges, onLost: (agreed) => feed({ _tag: "Lost", agreed }) })

  const inTurn = <A, E>(effect: Effect.Effect<A, E>, call?: number): Effect.Effect<A, E> => {
    if (chore === undefined || chore.pollUnsafe() !== undefined) return effect
    if (call !== undefined) timeouts.pause(calls.entries.get(call)?.errand.stopwatch)
    return Effect.andThen(Fiber.await(chore), effect)
  }

  const addFarewell = (fiber: Fiber.Fiber<unknown, unknown>): void => {
    // A callback of the message itself may be what is closing the client.
    if (fiber === Fiber.getCurrent()) return
    farewells.add(fiber)
    fiber.addObserver(() => farewells.delete(fiber))
  }

  const abandon = (ref: number): void => {
    const fibers = sends.entries.get(ref)
    if (fibers === undefined) return
    sends.delete(ref)
    for (const fiber of fibers) fiber.interruptUnsafe()
    fibers.forEach(addFarewell)
  }

  const tell = (call: number, { due, outcome }: Partial<Pick<Waiting, "due" | "outcome">>): void => {
    const waiting = calls.entries.get(call)
    if (waiting === undefined) return
    waiting.due = due
    waiting.outcome ??= outcome
    if (waiting.bell !== undefined) bells.push(waiting.bell)
  }

  /** Ends a call for a reason that is not the machine's. */
  const abort = (call: number, outcome: Effect.Effect<never, ClientError>): void => {
    if (calls.entries.get(call)?.outcome !== undefined) return
    tell(call, { outcome })
    feed({ _tag: "Cancel", call })
  }

  const ownMessage = ({ ref, method, terms }: Command<"Send">, channel: Channel): Effect.Effect<Received> => {
    if (method === "notifications/initialized")
      return Effect.map(channel.tell(JsonRpc.notification(method), terms), (answer) => ({ answer }))
    const { revision } = terms
    const request =
      method === "initialize" ? encoder.initialize(revision) : encoder.request(method, undefined, revision)
    const onEmpty = (isEmpty: boolean): void => {
      if (method === "server/discover") emptyStream = isEmpty ? ref : undefined
    }
    return Tracing.opening(request, terms, channel, transport.key, (message) =>
      channel.call({ message, text: codec.stringify(message), terms, purpose: "negotiation", onEmpty })
    )
  }

  const send = (
    { ref, call }: Command<"Send">,
    context: Context.Context<never>,
    sending: Effect.Effect<Received, ClientError>
  ): Fiber.Fiber<unknown, unknown> => {
    const fiber = Effect.runForkWith(context)(sending)
    // A probe that is sent again keeps its ref.
    sends.set(ref, [...(sends.entries.get(ref) ?? []), fiber])
    fiber.addObserver((exit) => {
      const isAwaited = sends.entries.get(ref)?.length === 1 ? sends.delete(ref) : sends.entries.has(ref)
      if (Exit.isSuccess(exit)) feed({ _tag: "Answer", ref, answer: exit.value.answer, session: exit.value.session })
      else if (isAwaited) {
        // A defect in a message of the machine's own goes to the calls that are waiting for a negotiation.
        for (const open of state.calls.filter((it) => (call === undefined ? it.stage === "held" : it.call === call))) {
          abort(open.call, Effect.failCause(exit.cause))
        }
      }
    })
    return fiber
  }

  const connect = ({ stream: id, via }: Command<"Connect">): void => {
    const hooks: StreamChannel.Hooks = {
      answering: () => answering(state),
      onConnected: () => feed({ _tag: "Connected", stream: id }),
      onClosed: (fault) => {
        if (state.live && state.agreed?.stream === id) options.onLoss?.(fault)
        feed({ _tag: "Closed", stream: id, fault })
      },
      onStray: (answer) => {
        const isOfUse = awaitsStray(state)
        feed({ _tag: "Stray", stream: id, answer })
        return isOfUse
      }
    }
    const streams = transport.kind === "stream" ? transport : via === "fallback" ? transport.fallback : undefined
    if (streams === undefined) return
    stream = StreamChannel.open(
      { ...options, ...hooks, transport: streams },
      stream?.close ?? Effect.void,
      stream?.idle
    )
  }

  const carryOut = (command: Agreement.Command): unknown => {
    switch (command._tag) {
      case "Send": {
        const channel = channelOf(command.stream)
        if (command.call === undefined)
          return send(
            command,
            negotiation?.context() ?? services,
            Effect.suspend(() => ownMessage(command, channel))
          )
        return tell(command.call, {
          due: ({ errand, context }) =>
            send(
              command,
              context,
              inTurn(
                Effect.suspend(() => {
                  timeouts.resume(errand.stopwatch)
                  return errand.send(command, channel)
                }),
                command.call
              )
            )
        })
      }
      case "Deliver":
        return tell(command.call, { outcome: inTurn(Effect.succeed(command), command.call) })
      case "Fail":
        return tell(command.call, {
          outcome: inTurn(Effect.fail(errorOf(command.failure, command.trace)), command.call)
        })
      case "Abandon":
        return abandon(command.ref)
      case "StartTimer": {
        const { timer, ms } = command
        const ring = (): void => {
          timers.delete(timer)
          feed({ _tag: "Timer", timer, emptyStream })
        }
        // A wait of no time would ring before it is set.
        return timers.set(timer, fork(Effect.map(Effect.sleep(Math.max(ms, 1)), ring)))
      }
      case "StopTimer":
        timers.get(command.timer)?.interruptUnsafe()
        return timers.delete(command.timer)
      case "Hold":
        return timeouts.pause(calls.entries.get(command.call)?.errand.stopwatch)
      case "Relist": {
        const { call } = command
        const relisted = Effect.sync(() => feed({ _tag: "Relisted", call }))
        return tell(call, {
          due: ({ errand, context }) =>
            Effect.runForkWith(context)(Effect.andThen(Effect.exit(errand.relist()), relisted))
        })
      }
      case "Connect":
        return connect(command)
      case "Disconnect":
        return (chore = fork(inTurn(stream?.close ?? Effect.void)))
      case "EndSession":
        return addFarewell(
          fork(Effect.andThen(Fiber.awaitAll([...farewells]), exchanges?.end(command.terms) ?? Effect.void))
        )
      case "Recall":
        return fork(inTurn(memory.recall)).addObserver((exit) =>
          feed({ _tag: "Recalled", version: Exit.isSuccess(exit) ? exit.value : undefined })
        )
      case "Remember":
        return (chore = fork(inTurn(memory.remember(command.version))))
      case "Forget":
        return (chore = fork(inTurn(memory.forget)))
      case "Negotiating":
        return (negotiation = Telemetry.negotiation(
          services,
          calls.entries.get(command.call)?.context,
          fork,
          options.observer
        ))
      case "Negotiated": {
        const { trace, agreed, failure } = command
        negotiation?.end(trace, agreed?.terms.revision, failure && errorOf(failure, trace))
        negotiation = undefined
        if (failure !== undefined && state.over === null && stream?.isOpen() === false) options.onLoss?.(failure)
        return agreed && (chore = fork(inTurn(leases.open(agreed, channelOf(agreed.stream)))))
      }
      case "Retired":
        return leases.end(command.agreed)
    }
  }

  /** An event that a command gives rise to waits for the rest of its step, and callers wait for every event. */
  const feed = (event: Agreement.Event): void => {
    if (events.push(event) > 1) return
    for (const next of events) {
      const step = Agreement.step(state, next)
      state = step.state
      for (const command of step.commands) carryOut(command)
    }
    events.length = 0
    for (const bell of bells.splice(0)) bell(Effect.void)
  }

  yield* Effect.addFinalizer(
    Effect.fnUntraced(function* () {
      yield* Wait.forFiber((bell) => {
        bells.push(bell)
        feed({ _tag: "Close" })
      })
      // A notification that the machine does not wait for must not outlive its stream.
      Array.from(sends.entries.keys()).forEach(abandon)
      yield* Fiber.awaitAll([...farewells])
      yield* exchanges?.end(undefined) ?? Effect.void
    })
  )

  const attend = (waiting: Waiting): Effect.Effect<Delivered, ClientError> => {
    while (waiting.due !== undefined && waiting.outcome === undefined) {
      const { due } = waiting
      waiting.due = undefined
      waiting.work = due(waiting)
    }
    if (waiting.outcome !== undefined) return waiting.outcome
    const rung = Wait.forFiber((bell) => {
      if (waiting.due === undefined && waiting.outcome === undefined) waiting.bell = bell
      else bell(Effect.void)
    })
    return Effect.flatMap(rung, () => attend(waiting))
  }

  const run: Driver["run"] = (errand) =>
    Effect.withFiber(({ context }) => {
      const call = ++lastCall
      const waiting: Waiting = { errand, context, bell: undefined, due: undefined, work: undefined, outcome: undefined }
      const attending = Effect.suspend(() => {
        calls.set(call, waiting)
        timeouts.onLate(errand.stopwatch, (error) => abort(call, Effect.fail(error)))
        feed({ _tag: "Request", call, wish: errand.wish })
        return attend(waiting)
      })
      return Effect.onExit(attending, () => {
        if (waiting.outcome === undefined) feed({ _tag: "Cancel", call })
        else timeouts.resume(errand.stopwatch)
        calls.delete(call)
        const { work } = waiting
        return work === undefined || work.pollUnsafe() !== undefined ? Effect.void : Fiber.interrupt(work)
      })
    })

  const isAtRest = (): boolean => events.length === 0 && (chore === undefined || chore.pollUnsafe() !== undefined)

  return { run, state: () => state, standing: () => (isAtRest() ? standing(state) : undefined), leaseOf: leases.of }
})
