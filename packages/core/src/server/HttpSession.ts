/** A legacy session on Streamable HTTP: its record in the store, its GET stream and its end. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Session from "../machines/server/Session.ts"
import { Header, type Headers } from "../protocol/Headers.ts"
import type { SessionRecord } from "../protocol/SessionRecord.ts"
import type { StoreUnavailable } from "../services/SessionStore.ts"
import { heartbeatMs, type HttpResponse } from "./HttpResponse.ts"
import { refused, silence } from "./Outgoing.ts"
import type { Identity } from "./Authorization.ts"
import type { Send } from "./Backend.ts"
import { type Account, overhead } from "./Budget.ts"
import { forSession, weightOfLoaded } from "./Sessions.ts"
import type { Source } from "./Source.ts"
import type { State } from "./State.ts"

export const endSession = (state: State, session: string): Effect.Effect<void, StoreUnavailable> =>
  Effect.andThen(state.store.remove(session), state.signal({ _tag: "End", session }))

/** One HTTP request as a source of messages. Its session is in the store. */
export class HttpSource implements Source {
  readonly sessions: Session.Config
  readonly headers: Headers
  readonly caller: string | undefined
  readonly claims: Identity["claims"]
  readonly send: Send | undefined
  readonly account: Account
  readonly overhead = overhead.httpRequest
  readonly keepOpen: Source["keepOpen"]
  id: string | undefined
  readonly #state: State
  readonly #response: HttpResponse

  constructor(
    state: State,
    sessions: Session.Config,
    headers: Headers,
    { name, claims }: Identity,
    response: HttpResponse,
    events: boolean
  ) {
    this.sessions = sessions
    this.headers = headers
    this.caller = name
    this.claims = claims
    this.send = events ? response.send : undefined
    this.keepOpen = events ? () => response.keepOpen() : undefined
    this.account = response.claim.account
    this.id = sessions.stateless ? undefined : headers[Header.session]
    this.#state = state
    this.#response = response
  }

  speaks(version: string): void {
    this.#response.version = version
  }

  load(): Effect.Effect<Session.State, StoreUnavailable> {
    return this.id === undefined ? Effect.undefined : this.#state.store.touch(this.id, this.#state.limits)
  }

  open(record: SessionRecord): Effect.Effect<boolean, StoreUnavailable> {
    if (this.sessions.stateless) return Effect.succeed(true)
    this.id = crypto.randomUUID()
    // A slow handshake has its headers sent before its outcome is known.
    this.#response.add({ [Header.session]: this.id })
    const { store, memory, limits } = this.#state
    const stored = memory?.create(this.id, record, limits, this.account) ?? store.create(this.id, record, limits)
    return Effect.onExit(stored, (exit) =>
      Effect.sync(() => (Exit.isSuccess(exit) && exit.value ? undefined : this.#response.remove(Header.session)))
    )
  }

  settle(keep: boolean): Effect.Effect<void, StoreUnavailable> {
    if (this.id === undefined || keep) return Effect.void
    this.#response.remove(Header.session)
    return endSession(this.#state, this.id)
  }

  update(change: (record: SessionRecord) => SessionRecord): Effect.Effect<void, StoreUnavailable> {
    return this.id === undefined ? Effect.void : this.#state.store.update(this.id, change)
  }
}

/** A session's GET stream. While it is open the session is not idle, and it closes when the session is gone. */
export const standBy = Effect.fnUntraced(function* (
  state: State,
  source: HttpSource,
  session: string,
  opened: Session.State,
  response: HttpResponse
) {
  const refusal = response.claim.resize(response.claim.bytes, "work")
  if (refusal !== undefined) return yield* refused(null, refusal)
  let record = opened
  // While the store is down, the last record that was read will do.
  const reload = Effect.ignore(
    Effect.map(
      Effect.suspend(() => source.load()),
      (latest) => {
        record = latest
        response.claim.set(overhead.httpRequest + overhead.subscription + weightOfLoaded(state, latest))
      }
    )
  )
  const heartbeat = Effect.gen(function* () {
    while (record !== undefined) {
      yield* Effect.sleep(Math.min(heartbeatMs, state.limits.sessionIdleMs / 2))
      yield* Effect.andThen(reload, response.beat())
    }
  })
  yield* state.signal({ _tag: "Streaming", session })
  const listening = state.subscribers.serve({
    group: session,
    address: session,
    account: source.account,
    send: response.send,
    greet: response.beat(),
    // Another replica may have changed the session's subscriptions or log level, but a list change depends on neither.
    refresh: (changes) => (changes.every(({ method }) => method.endsWith("/list_changed")) ? Effect.void : reload),
    select: (change, isAddressed) => forSession(state, record, change, isAddressed)
  })
  return yield* Effect.as(Effect.raceFirst(listening, heartbeat), silence)
})
