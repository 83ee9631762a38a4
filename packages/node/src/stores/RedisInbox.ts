/**
 * The broadcasts that wait for one server. To stop reading would slow no publisher: Redis would hold 32 MB and then
 * cut the connection, which the sessions need too. So a burst waits here, as bytes outside the JavaScript heap.
 */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import { Log } from "mcp-negotiate"

/** Room for 10,000 sealed changes of 16 kB. */
const mostMiB = 256

/** The surcharge bounds the number of small messages, whose objects are on the heap. */
const costOf = (message: Buffer): number => message.length + 1024

/** Returns the way to add a message. `onText` gets them one at a time and in order, until the scope closes. */
export const make: (
  onText: (text: string) => Effect.Effect<void>,
  memoryBytes: number
) => Effect.Effect<(message: Buffer) => void, never, Scope.Scope> = Effect.fnUntraced(function* (onText, memoryBytes) {
  const capacityMiB = Math.min(mostMiB, Math.ceil(memoryBytes / 2 ** 20))
  const queue = yield* Queue.unbounded<Buffer>()
  const overflowed = yield* Latch.make()
  let held = 0
  let dropped = 0

  const deliver = Effect.flatMap(Queue.take(queue), (message) => {
    held -= costOf(message)
    return onText(message.toString())
  })
  const report = Effect.gen(function* () {
    yield* overflowed.await
    overflowed.closeUnsafe()
    const count = dropped
    dropped = 0
    yield* Log.warning(`${count} messages from other replicas were dropped: ${capacityMiB} MiB were waiting.`)
    yield* Effect.sleep("1 second")
  })
  yield* Effect.forkScoped(Effect.forever(deliver, { disableYield: true }))
  yield* Effect.forkScoped(Effect.forever(report))

  return (message: Buffer) => {
    if (held + costOf(message) > capacityMiB * 2 ** 20) {
      dropped++
      overflowed.openUnsafe()
      return
    }
    held += costOf(message)
    // The message is a view, which would keep alive all that was read with it.
    const copy = Buffer.allocUnsafeSlow(message.length)
    message.copy(copy)
    Queue.offerUnsafe(queue, copy)
  }
})
