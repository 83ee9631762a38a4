/**
 * What a client and a server may assume of any transport, as one check. The far end takes its orders from the messages
 * themselves, so it can run in another process, and one run covers the client's and the server's half together.
 */
import * as Cause from "effect/Cause"
import * as Data from "effect/Data"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Logger from "effect/Logger"
import type * as Scope from "effect/Scope"
import type { Transport } from "mcp-negotiate"
import * as Clauses from "./contract/Clauses.ts"
import * as FarEnd from "./contract/FarEnd.ts"
import * as Pair from "./contract/Pair.ts"
import type { Host } from "./Host.ts"

/** A transport broke the contract. The message names each broken clause and what happened instead. */
export class ContractBroken extends Data.TaggedError("ContractBroken")<{
  readonly message: string
  readonly clauses: ReadonlyArray<string>
}> {}

/** The far end, for a transport whose server is another process: there, call `farEnd.accept` with the connection. */
export const farEnd: Host = FarEnd.make().host

const run = <T, E, R>(
  name: string,
  table: Readonly<Record<string, Clauses.Clause<T>>>,
  form: (text: string) => unknown,
  connect: (farEnd: Host) => Effect.Effect<T, E, R>,
  options: { readonly timeout?: Duration.Input | undefined }
): Effect.Effect<ReadonlyArray<string>, ContractBroken | E, Exclude<R, Scope.Scope>> =>
  Effect.gen(function* () {
    const timeout = Duration.fromInputUnsafe(options.timeout ?? "20 seconds")
    // A clause may run out of patience four times, and must still end before its timeout.
    const patience = Duration.divideUnsafe(timeout, 5)
    const broken = new Map<string, string>()
    for (const [clause, play] of Object.entries(table)) {
      const far = FarEnd.make()
      const exit = yield* Effect.flatMap(connect(far.host), (transport) =>
        Effect.timeoutOrElse(Effect.scoped(play(transport, { ...far, patience, form })), {
          duration: timeout,
          orElse: () => Effect.fail("it was still waiting at the timeout")
        }).pipe(Effect.exit)
      ).pipe(Effect.scoped)
      if (Exit.isSuccess(exit)) continue
      const cause = Cause.squash(exit.cause)
      broken.set(clause, Cause.isDone(cause) ? "the stream ended early" : String(cause))
    }
    if (broken.size === 0) return Object.keys(table)
    const lines = [...broken].map(([clause, cause]) => `- ${clause}: ${cause}`)
    const message = [`The "${name}" transport breaks the contract:`, ...lines].join("\n")
    return yield* new ContractBroken({ message, clauses: [...broken.keys()] })
  })

/**
 * Checks a transport of either kind, and returns the clauses that it kept. `connect` puts the given far end behind the
 * server's half, as it would a `Server`, and returns the client's half. It is called afresh for each clause.
 */
export const check = <E, R>(
  connect: (farEnd: Host) => Effect.Effect<Transport, E, R>,
  options: { readonly timeout?: Duration.Input | undefined } = {}
): Effect.Effect<ReadonlyArray<string>, ContractBroken | E, Exclude<R, Scope.Scope>> =>
  Effect.flatMap(Effect.scoped(connect(farEnd)), ({ kind, name }) => {
    const table = (kind === "stream" ? Clauses.stream : Clauses.exchange) as Record<string, Clauses.Clause<Transport>>
    return run(name, table, (text) => text, connect, options)
  })

/**
 * Checks a transport in the official SDK's shape, as `Sdk.channel` uses it. `pair` makes the two ends of a new
 * connection, neither of them started. The server's may be a promise, if it exists only once the client's has started.
 * Resolves to the clauses that were kept, or rejects with `ContractBroken`. `timeout` is for each clause.
 */
export const checkChannel = (
  pair: () => Pair.Ends | PromiseLike<Pair.Ends>,
  options: { readonly timeout?: Duration.Input | undefined } = {}
): Promise<ReadonlyArray<string>> =>
  run("channel", Clauses.parsed, Pair.valueOf, (host) => Pair.connect(pair, host), options).pipe(
    Effect.provideService(Logger.LogToStderr, true),
    Effect.runPromise
  )
