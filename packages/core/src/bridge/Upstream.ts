/** One connection from the bridge to its server. What goes in and comes out is in the revision of its clients. */
import * as Cause from "effect/Cause"
import type * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { Agreed } from "../machines/client/Agreement.ts"
import * as Changes from "../protocol/Changes.ts"
import { covers, fieldsOf, type Implementation, type LogLevel } from "../protocol/Envelope.ts"
import { type ClientError, RpcError, TimedOut } from "../protocol/Errors.ts"
import type { JsonObject, Notification } from "../protocol/JsonRpc.ts"
import type { Limits } from "../protocol/Limits.ts"
import * as Revision from "../protocol/Revision.ts"
import type { Question } from "../protocol/Rounds.ts"
import * as Tasks from "../protocol/Tasks.ts"
import * as Between from "../protocol/translate/Between.ts"
import * as Mend from "../protocol/translate/Mend.ts"
import type { Fork } from "../runtime/Background.ts"
import * as Log from "../runtime/Log.ts"
import { following } from "../runtime/TraceContext.ts"
import type { Answers, Options } from "../client/Api.ts"
import type { Assembly } from "../client/Assembly.ts"
import { anonymous } from "../client/RequestEncoder.ts"
import type { Job, Sender, Tell } from "../server/Backend.ts"
import { type Call, relay, Reporting } from "./Call.ts"
import { behind, failure, translated } from "./Failures.ts"
import * as Forwarding from "./Forwarding.ts"
import type { Line } from "./Line.ts"
import type { Listing } from "./Listing.ts"
import type { LiveTasks } from "./LiveTasks.ts"

/** A server as it has described itself. */
export interface Described {
  readonly pair: Between.Pair
  readonly info: Implementation
  /** Its handshake or discover result. */
  readonly description: JsonObject
}

export interface Upstream {
  readonly described: Effect.Effect<Described, RpcError>
  /** The revision that was last agreed with the server. */
  readonly revision: () => Revision.Revision | undefined
  readonly forward: (call: Call, params: JsonObject) => Effect.Effect<JsonObject, RpcError>
  /** A request of the bridge's own, which belongs to no call. */
  readonly request: (method: string, params?: JsonObject) => Effect.Effect<JsonObject, ClientError>
  readonly notify: (notification: Notification) => Effect.Effect<void, RpcError>
  /** Passes changes on until the scope, or the connection, closes. Returns once subscribed, with what it will pass on. */
  readonly watch: (
    filter: Changes.Filter,
    tell: Tell,
    job?: Job
  ) => Effect.Effect<Changes.Filter, RpcError, Scope.Scope>
  readonly calls: ReadonlySet<Call>
  /** How long ago a call last ended without the server's answer. The server may still be working on that one. */
  readonly abandonedMsAgo: () => number | undefined
  readonly close: Effect.Effect<void>
}

/** Whom a connection speaks for. */
export interface Offer extends Pick<Options, "info" | "capabilities"> {
  /** Takes a question. `call` is the one that it is known to belong to. */
  readonly ask: (question: Question, call: Call | undefined) => Effect.Effect<JsonObject, RpcError>
  /** Takes the notifications that are known to belong to no call or subscription. */
  readonly tell: Tell
}

/** Where a connection lives. */
export interface Place {
  /** The connection takes it as its own. */
  readonly scope: Scope.Closeable
  readonly connect: (options: Options) => Effect.Effect<Assembly, never, Scope.Scope>
  /** Its fibers end with the route. */
  readonly fork: Fork
  /** Its fibers outlast the route. */
  readonly detach: Fork
  readonly clock: Clock.Clock
  readonly limits: Limits
  /** The bound on one call. */
  readonly timeout: Duration.Input
  /** That of the first client that it is for. */
  readonly sender: Sender
  readonly listing: Listing
  readonly tasks: LiveTasks
}

/** The bridge's name for a server that gives none. */
export const nameless: Implementation = { ...anonymous, name: "mcp-negotiate bridge" }

const closed = failure("The bridge closed its connection to the server. A call that was in flight may have run.")

const relistenMs = 30_000

/** How long closing waits for the tasks that are being cancelled. */
const farewellMs = 2000

const paramHeadersOf = ({ headers, sender, request }: Job): Job["headers"] =>
  headers === undefined || sender.revision.era === "legacy" || request.method !== "tools/call"
    ? undefined
    : Object.fromEntries(Object.entries(headers).filter(([name]) => name.startsWith("mcp-param-")))

/** Returns at once, and connects in the background. */
export const make = (offer: Offer, place: Place): Upstream => {
  const { scope, fork, clock, limits, sender, listing, tasks } = place
  const timeoutMs = Duration.toMillis(place.timeout)
  const calls = new Set<Call>()
  const inSession = sender.peer.session !== undefined
  const reporting = new Reporting(!inSession && sender.connection === undefined)
  let assembly: Assembly | undefined
  let abandonedAt: number | undefined
  let level: LogLevel | undefined
  let lastWarning: string | undefined
  const detached = new Set<Fiber.Fiber<unknown, unknown>>()

  const pairFor = ({ revision }: Sender, agreed = assembly?.latest()): Between.Pair => ({
    client: revision,
    server: agreed?.terms.revision ?? Revision.newest,
    inSession
  })

  const ask = (question: Question, call?: Call): Effect.Effect<JsonObject, RpcError> => {
    const pair = pairFor(call?.job.sender ?? sender)
    const asked = offer.ask({ method: question.method, params: Between.params(question, pair) }, call)
    return Effect.map(asked, (answer) => Between.answer(question, answer, pair))
  }

  const answersFor = (call?: Call): Answers => ({ "*": (params, method) => ask({ method, params }, call) })

  const heard = (notification: Notification, tell: Tell): Effect.Effect<void> => {
    const { method, params = {} } = notification
    const pair = pairFor(sender)
    if (method === "notifications/progress") {
      // A task's progress goes on after its call has returned.
      const reported = reporting.report(params) ?? (inSession ? undefined : Effect.void)
      if (reported !== undefined) return reported
    }
    if (method === "notifications/tools/list_changed") listing.clear()
    if (Tasks.owns(method)) {
      if (!Between.sharesTasks(pair)) return Effect.void
      tasks.note(method, params, pair.server.era)
    }
    return tell({ ...notification, params: Between.params(notification, pair) })
  }

  const { info, capabilities = {} } = offer
  const connecting = place.connect({
    info,
    capabilities: Mend.capabilities(capabilities),
    answers: answersFor(),
    onNotification: (notification) => heard(notification, offer.tell)
  })
  // It is added after the client's own finalizer, and so runs before it.
  const farewells = Effect.addFinalizer(() =>
    detached.size === 0 ? Effect.void : Effect.timeoutOption(Fiber.awaitAll([...detached]), farewellMs)
  )
  const connected = Scope.provide(Effect.tap(connecting, farewells), scope)
  const client = Fiber.join(fork(Effect.map(connected, (made) => (assembly = made))))

  const detach: Fork = (effect) => {
    const fiber = following(place.detach)(effect)
    detached.add(fiber)
    fiber.addObserver(() => detached.delete(fiber))
    return fiber
  }
  const agreed = Effect.suspend(() => assembly?.described ?? Effect.flatMap(client, ({ described }) => described))

  const passedOn = (error: ClientError, method = ""): Effect.Effect<never, RpcError> => {
    if (error._tag === "RpcError") return Effect.fail(translated(error, Between.error(method, error, pairFor(sender))))
    if (scope.state._tag === "Closed") return Effect.fail(closed)
    // While a server is down, every call fails in the same words.
    const logged = error.message === lastWarning ? Effect.void : Log.warning(error.message)
    lastWarning = error.message
    return Effect.andThen(logged, Effect.fail(behind(error, sender.connection !== undefined)))
  }

  /** A legacy server has one level for all who share it, so it is set to the lowest that any has asked for. */
  const lowerLevel = ({ sender: { logLevel }, pair, capabilities, send }: Line): Effect.Effect<void> => {
    if (pair.client.era === "legacy" || pair.server.era === "modern") return Effect.void
    if (logLevel === undefined || covers(level, logLevel) || capabilities.logging === undefined) return Effect.void
    return Effect.map(Effect.ignore(send("logging/setLevel", { level: logLevel })), () => void (level = logLevel))
  }

  const inTime = (
    work: Effect.Effect<JsonObject, ClientError>,
    method: string
  ): Effect.Effect<JsonObject, ClientError> => {
    if (timeoutMs === Infinity) return work
    const message = `The server did not finish ${method} within ${timeoutMs / 1000} s. The request was cancelled, but may have run.`
    return Effect.timeoutOrElse(work, { duration: timeoutMs, orElse: () => new TimedOut({ message, trace: [] }) })
  }

  const forward: Upstream["forward"] = (call, own) => {
    const { request, sender: from } = call.job
    const { method } = request
    const carry = (server: Assembly, { description, serverInfo }: Agreed): Effect.Effect<JsonObject, ClientError> => {
      const params = reporting.enter(call, own)
      const paramHeaders = paramHeadersOf(call.job)
      const line: Line = {
        sender: from,
        pair: pairFor(from),
        capabilities: fieldsOf(description?.capabilities),
        limits,
        listing,
        detach,
        ask: (question) => ask(question, call),
        send: (sent, body, continues) =>
          Effect.suspend(() => {
            if (sent === method) reporting.restart(params)
            return server.request(sent, body, {
              timeout: Infinity,
              answers: answersFor(call),
              onNotification: (notification) => heard(notification, (shaped) => relay(call, shaped)),
              paramHeaders,
              relist: listing.renew,
              continues
            })
          })
      }
      calls.add(call)
      const work = Effect.andThen(lowerLevel(line), () => Forwarding.run(line, method, params))
      const tracked = Effect.onExit(Effect.interruptible(inTime(work, method)), (exit) => {
        const answered = Exit.isSuccess(exit) || Cause.squash(exit.cause) instanceof RpcError
        if (!answered) abandonedAt = clock.currentTimeMillisUnsafe()
        if (Between.sharesTasks(line.pair) && answered) tasks.answered(request, exit, line.pair.server.era)
        reporting.leave(params)
        calls.delete(call)
        return Effect.void
      })
      return Effect.map(tracked, (result) => {
        lastWarning = undefined
        if (method === "tools/list") listing.note(result)
        return Between.result(method, result, pairFor(from), serverInfo ?? nameless)
      })
    }
    return Effect.catch(
      Effect.flatMap(agreed, (terms) =>
        Effect.uninterruptible(Effect.suspend(() => carry(assembly as Assembly, terms)))
      ),
      (error) => passedOn(error, method)
    )
  }

  const watch = Effect.fnUntraced(function* (asked: Changes.Filter, tell: Tell, job?: Job) {
    const terms = yield* agreed
    const pair = pairFor(job?.sender ?? sender, terms)
    // Between modern peers it is for the server to say what it will tell of.
    const isTheirs = Between.isModern(pair)
    const filter = isTheirs ? asked : Changes.honoured(asked, Between.capabilities(terms.description ?? {}, pair))
    if (!isTheirs && Object.keys(filter).length === 0) return filter
    const watching = yield* Effect.acquireRelease(Scope.fork(scope), (own) => Scope.close(own, Exit.void))
    const listen = (yield* client).listen(filter, isTheirs ? job?.request.params : undefined)
    const pass = ({ changes }: Effect.Success<typeof listen>): Effect.Effect<void, ClientError> =>
      Stream.runForEach(changes, (change) => heard(change, tell))
    const first = yield* Scope.provide(listen, watching)
    // Our client gives up when it is refused. Whoever is watching would never know, so the bridge keeps asking.
    const retrying = Effect.forever(
      Effect.delay(Effect.ignore(Effect.scoped(Effect.flatMap(listen, pass))), relistenMs)
    )
    yield* Effect.forkIn(
      Effect.catch(pass(first), (error) => Effect.andThen(Effect.ignore(passedOn(error)), retrying)),
      watching
    )
    return first.honoured
  })

  return {
    calls,
    forward,
    described: Effect.matchEffect(agreed, {
      onFailure: (error) => passedOn(error),
      onSuccess: (terms) =>
        Effect.succeed({
          pair: pairFor(sender, terms),
          info: terms.serverInfo ?? nameless,
          description: terms.description ?? {}
        })
    }),
    revision: () => assembly?.latest()?.terms.revision,
    request: (method, params) => Effect.flatMap(client, (server) => server.request(method, params)),
    notify: ({ method, params }) =>
      Effect.catch(
        Effect.flatMap(Effect.andThen(agreed, client), (server) => server.notify(method, params)),
        (error) => passedOn(error)
      ),
    watch: (filter, tell, job) => Effect.catch(watch(filter, tell, job), (error) => passedOn(error)),
    abandonedMsAgo: () => (abandonedAt === undefined ? undefined : clock.currentTimeMillisUnsafe() - abandonedAt),
    close: Scope.close(scope, Exit.void)
  }
}
