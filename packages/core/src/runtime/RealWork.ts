/** Awaits work of the library's own that takes real time: that of WebCrypto, and the loading of a module. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"

/** Is told of each piece of work. The testkit's `VirtualTime` gives one under this key, and holds its clock still. */
const Watcher = Context.Reference<(work: Promise<unknown>) => void>("mcp-negotiate/RealWorkWatcher", {
  defaultValue: () => () => {}
})

/** Fails with whatever the work throws. */
export const attempt = <A>(start: () => Promise<A>): Effect.Effect<A, unknown> =>
  Effect.flatMap(Watcher, (watch) =>
    Effect.tryPromise({
      try: () => {
        const work = start()
        watch(work)
        return work
      },
      catch: (error) => error
    })
  )

/** For work that no input can make fail. */
export const run = <A>(start: () => Promise<A>): Effect.Effect<A> => Effect.orDie(attempt(start))
