/** What all of one server's connections and endpoints share. */
import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import * as Acceptance from "../machines/server/Acceptance.ts"
import type { Observer } from "../protocol/Activity.ts"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import { type Limits, limitsOf } from "../protocol/Limits.ts"
import * as Background from "../runtime/Background.ts"
import * as Seal from "../runtime/Seal.ts"
import { SessionStore } from "../services/SessionStore.ts"
import * as Telemetry from "../runtime/Telemetry.ts"
import type { Handler, Options } from "./Api.ts"
import * as Audit from "./Audit.ts"
import * as Subscribers from "./Subscribers.ts"
import * as InFlight from "./InFlight.ts"
import type { Backend } from "./Backend.ts"
import * as Budget from "./Budget.ts"
import * as MemorySessions from "./MemorySessions.ts"
import * as Questions from "./Questions.ts"
import * as Signals from "./Signals.ts"
import * as ToolBindings from "./ToolBindings.ts"
import * as Tracing from "./Tracing.ts"

export interface State {
  readonly options: Options
  readonly backend: Backend
  /**
   * Whether the backend speaks for another server. It then gets messages verbatim, and even the requests that a session
   * could answer by itself. Its sessions are in this process's memory.
   */
  readonly relays: boolean
  readonly codec: JsonRpc.Codec
  readonly config: Acceptance.Config & { readonly limits: Limits }
  readonly limits: Limits
  readonly capabilities: JsonRpc.JsonObject
  readonly handlers: ReadonlyMap<string, Handler>
  /** Runs user code, with the services that the server was made with. */
  readonly fork: Background.Fork
  readonly count: Telemetry.Count
  readonly traces: Tracing.Watch | undefined
  readonly audit: Audit.Audit | undefined
  readonly store: SessionStore
  /** The store, if it is this server's own memory. */
  readonly memory: MemorySessions.MemorySessions | undefined
  readonly budget: Budget.Budget
  /** Its oldest version, which a client may speak until it shows another. */
  readonly oldest: string | undefined
  readonly inFlight: InFlight.InFlight
  readonly subscribers: Subscribers.Subscribers
  readonly questions: Questions.Questions
  readonly seal: Seal.Seal
  readonly bindings: ToolBindings.ToolBindings
  /** Acts on a signal here, and passes it to the other replicas unless it was for this one alone. */
  readonly signal: Signals.Broadcast
  draining: boolean
  /** Opens when draining is over. */
  readonly drained: Latch.Latch
}

/** Changes can be published and logs sent whatever the handlers are, so those parts are always on. */
const capabilitiesOf = (methods: ReadonlyArray<string>): JsonRpc.JsonObject => {
  const handles = (area: string): boolean => methods.some((method) => method.startsWith(`${area}/`))
  return {
    ...(handles("tools") && { tools: { listChanged: true } }),
    ...(handles("prompts") && { prompts: { listChanged: true } }),
    ...(handles("resources") && { resources: { listChanged: true, subscribe: true } }),
    ...(handles("completion") && { completions: {} }),
    logging: {}
  }
}

/** The handlers' services are in the context that `fork` captures, which is why their type can leave them out. */
export const make: (
  options: Options,
  behind: (state: State) => Backend,
  relay?: { readonly observer: Observer | undefined }
) => Effect.Effect<State, never, Scope.Scope> = Effect.fnUntraced(function* (options, behind, relay) {
  const relays = relay !== undefined
  const given = limitsOf(options.limits)
  const budget = (yield* Budget.Shared) ?? Budget.make(given.memoryBytes)
  const limits = { ...given, memoryBytes: budget.limit }
  const config = { ...Acceptance.configure(options), limits }
  const inputTimeoutMs = Duration.toMillis(options.inputTimeout ?? "10 minutes")
  const clock = yield* Clock.Clock
  const fork = yield* Background.make()
  const provided = relays ? undefined : Option.getOrUndefined(yield* Effect.serviceOption(SessionStore))
  const memory = MemorySessions.make(clock, fork, (id) => fork(backend.ended(id)))
  yield* Effect.addFinalizer(() => Effect.sync(memory.clear))
  const store: SessionStore = provided ?? memory
  const codec = relays ? JsonRpc.verbatim : JsonRpc.plain
  const replica = store.replicas && crypto.randomUUID()
  const handlers = new Map(Object.entries(options.handlers))
  const inFlight = InFlight.make(fork)
  const subscribers = Subscribers.make({ limits, codec, budget, fork })
  const questions = Questions.make(replica, inputTimeoutMs, codec)
  const bindings = ToolBindings.make(clock)

  const noted = (notification: JsonRpc.Notification): JsonRpc.Notification => {
    if (notification.method === "notifications/tools/list_changed") bindings.clear()
    return notification
  }

  /** Returns whether other replicas may have a part in the signal too. */
  const act = (signal: Signals.Signal): Effect.Effect<boolean> =>
    Effect.suspend(() => {
      switch (signal._tag) {
        case "Publish":
          // All that the other replicas say comes in one line, which must not wait for a reader.
          return Effect.as(subscribers.post(noted(signal.notification), signal.session), true)
        case "Cancel":
          return Effect.succeed(!inFlight.cancel(signal.session, signal.id))
        case "Answer":
          return Effect.succeed(!questions.settle(signal.session, signal.response))
        case "End":
        case "Streaming":
          if (signal._tag === "End") inFlight.cancelAll(signal.session)
          subscribers.dismiss(({ group }) => group === signal.session)
          return signal._tag === "End" ? Effect.as(backend.ended(signal.session), true) : Effect.succeed(true)
      }
    })

  const shared: Omit<State, "backend"> = {
    options,
    relays,
    codec,
    config,
    limits,
    capabilities: options.capabilities ?? capabilitiesOf([...handlers.keys()]),
    handlers,
    fork,
    count: Telemetry.serverMessages(yield* Effect.context<never>()),
    traces: Tracing.watch(yield* Effect.context<never>(), fork),
    audit: relay?.observer && Audit.make(relay.observer, clock),
    store,
    memory: provided === undefined ? memory : undefined,
    budget,
    oldest: (config.legacy.at(-1) ?? config.modern.at(-1))?.version,
    inFlight,
    subscribers,
    questions,
    seal: Seal.make(options.secret, inputTimeoutMs),
    bindings,
    signal: (signal) =>
      Effect.suspend(() => {
        const told = broadcast === undefined ? Effect.void : Effect.suspend(() => broadcast(signal))
        if (signal._tag !== "Publish") return Effect.flatMap(act(signal), (isShared) => (isShared ? told : Effect.void))
        // A publisher waits for our slow readers only once the other replicas have been told.
        const caughtUp = subscribers.begin(noted(signal.notification), signal.session)
        return Effect.flatMap(Effect.exit(told), (exit) => Effect.andThen(caughtUp, exit))
      }),
    draining: false,
    drained: Latch.makeUnsafe()
  }
  // A getter could close this circle too, but V8 would then look up each member of the state in a table.
  const backend: Backend = behind(shared as State)
  const state: State = Object.assign(shared, { backend })

  const broadcast: Signals.Broadcast | undefined =
    store.replicas && replica
      ? yield* Signals.connect(store.replicas, replica, options.secret, limits, (signal) => Effect.asVoid(act(signal)))
      : undefined
  return state
})
