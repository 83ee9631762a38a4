/**
 * What a client and a server may assume of any transport, as one check. The far end takes its orders from the messages
 * themselves, so it can run in another process, and one run covers the client's and the server's half together.
 */
import * as Cause from "effect/Cause"
import * as Data from "effect/Data"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Scope from "effect/Scope"
import type { Transport } from "mcp-negotiate"
import * as Clauses from "./contract/Clauses.ts"
import * as FarEnd from "./contract/FarEnd.ts"
import type { Host } from "./Host.ts"

/** A transport broke the contract. The message names each broken clause and what happened instead. */
export class ContractBroken extends Data.TaggedError("ContractBroken")<{
  readonly message: string
  readonly clauses: ReadonlyArray<string>
}> {}

/** The far end, for a transport whose server is another process: there, call `farEnd.accept` with the connection. */
export const farEnd: Host = FarEnd.make().host

/**
 * Checks a transport of either kind, and returns the clauses that it kept. `connect` puts the given far end behind the
 * server's half, as it would a `Server`, and returns the client's half. It is called afresh for each clause.
 */
export const check = <E, R>(
  connect: (farEnd: Host) => Effect.Effect<Transport, E, R>,
  options: { readonly timeout?: Duration.Input | undefined } = {}
): Effect.Effect<ReadonlyArray<string>, ContractBroken | E, Exclude<R, Scope.Scope>> =>
  Effect.gen(function* () {
    const { kind, name } = yield* Effect.scoped(connect(farEnd))
    const clauses = Object.entries(kind === "stream" ? Clauses.stream : Clauses.exchange) as ReadonlyArray<
      [string, Clauses.Clause<Transport>]
    >
    const timeout = Duration.fromInputUnsafe(options.timeout ?? "20 seconds")
    // A clause may run out of patience four times, and must still end before its timeout.
    const patience = Duration.divideUnsafe(timeout, 5)
    const broken = new Map<string, string>()
    for (const [clause, run] of clauses) {
      const far = FarEnd.make()
      const exit = yield* Effect.flatMap(connect(far.host), (transport) =>
        Effect.timeoutOrElse(Effect.scoped(run(transport, { ...far, patience })), {
          duration: timeout,
          orElse: () => Effect.fail("it was still waiting at the timeout")
        }).pipe(Effect.exit)
      ).pipe(Effect.scoped)
      if (Exit.isSuccess(exit)) continue
      const cause = Cause.squash(exit.cause)
      broken.set(clause, Cause.isDone(cause) ? "the stream ended early" : String(cause))
    }
    if (broken.size === 0) return clauses.map(([clause]) => clause)
    const lines = [...broken].map(([clause, cause]) => `- ${clause}: ${cause}`)
    const message = [`The "${name}" transport breaks the contract:`, ...lines].join("\n")
    return yield* new ContractBroken({ message, clauses: [...broken.keys()] })
  })
