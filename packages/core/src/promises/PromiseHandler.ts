/** An async function as a handler. */
import * as Effect from "effect/Effect"
import type { LogLevel } from "../protocol/Envelope.ts"
import type { JsonObject } from "../protocol/JsonRpc.ts"
import type * as Server from "../server/Server.ts"
import { attempt, type Awaitable } from "./Crossing.ts"
import { Turn } from "./Turn.ts"

/** What a handler knows about its request and can do for it. Everything here works in both eras. */
export interface Context extends Server.Peer, Pick<Server.Context, "method" | "headers" | "extensions" | "logLevel"> {
  /** Aborted when the request is cancelled, and when `ask` stops the handler. */
  readonly signal: AbortSignal
  /** Reports progress, if the client asked for it. */
  readonly progress: (progress: Parameters<Server.Context["progress"]>[0]) => Promise<void>
  /** Sends a log notification, if the client wants that level. */
  readonly log: (level: LogLevel, data: unknown, logger?: string) => Promise<void>
  /** Sends any other notification that belongs to this request. */
  readonly notify: (method: string, params?: JsonObject) => Promise<void>
  /** Throws -32021 unless the client has declared these capabilities. */
  readonly require: (capabilities: JsonObject) => void
  /**
   * Asks the client, and returns its answers under the same keys. For a modern client the handler stops here and runs
   * again from its start when the answers arrive, so wrap earlier effects in `once`. A changed question is asked again.
   */
  readonly ask: <Key extends string>(
    questions: Readonly<Record<Key, Server.Question>>
  ) => Promise<Record<Key, JsonObject>>
  /** Runs a function in the first round of a call, and returns its JSON result in the later ones. Await it before `ask`. */
  readonly once: <A>(key: string, run: () => Awaitable<A>) => Promise<A>
}

/** Returns a result in the newest revision's shape. A thrown `RpcError` is sent as it is; anything else is -32603. */
export type Handler = (params: JsonObject, context: Context) => Awaitable<JsonObject>

const own = Symbol("turn")

/** Handlers take it apart and spread it, so its members are its own, and its functions need no `this`. */
class PromisedContext implements Context {
  readonly era: Context["era"]
  readonly version: Context["version"]
  readonly capabilities: Context["capabilities"]
  readonly clientInfo: Context["clientInfo"]
  readonly caller: Context["caller"]
  readonly claims: Context["claims"]
  readonly session: Context["session"]
  readonly method: Context["method"]
  readonly logLevel: Context["logLevel"]
  readonly extensions: Context["extensions"]
  readonly progress: Context["progress"]
  readonly log: Context["log"]
  readonly notify: Context["notify"]
  readonly require: Context["require"]
  readonly ask: Context["ask"]
  readonly once: Context["once"]
  declare readonly signal: AbortSignal
  declare readonly headers: Context["headers"]
  readonly [own]: Turn

  /** A signal is costly to make. All contexts share its getter, since V8 gives an object with a new one a slow layout. */
  static readonly #signal: PropertyDescriptor = {
    enumerable: true,
    configurable: true,
    get(this: PromisedContext): AbortSignal {
      return this[own].signal
    }
  }

  constructor(context: Server.Context, turn: Turn) {
    this.era = context.era
    this.version = context.version
    this.capabilities = context.capabilities
    this.clientInfo = context.clientInfo
    this.caller = context.caller
    this.claims = context.claims
    this.session = context.session
    this.method = context.method
    this.logLevel = context.logLevel
    this.extensions = context.extensions
    this.progress = (progress) => turn.tell(context.progress(progress))
    this.log = (level, data, logger) => turn.tell(context.log(level, data, logger))
    this.notify = (method, body) => turn.tell(context.notify(method, body))
    this.require = (capabilities) => Effect.runSync(context.require(capabilities))
    this.ask = (questions) => turn.ask(context.ask(questions))
    this.once = (key, work) => turn.once(context.once(key, attempt(work)))
    this[own] = turn
    Object.defineProperty(this, "signal", PromisedContext.#signal)
    // They hold credentials, so a handler that logs its context must not show them.
    if (context.headers !== undefined) Object.defineProperty(this, "headers", { value: context.headers })
  }
}

export const make =
  (handler: Handler): Server.Handler =>
  (params, context) =>
    Effect.withFiber((fiber) => {
      const turn = new Turn(fiber.context)
      return turn.take(() => handler(params, new PromisedContext(context, turn)))
    })
