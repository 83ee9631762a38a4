/** Bounded waits for the operating system. They take real time, whatever `Clock` the program runs on. */

/** Resolves when `event` does, or after `millis`. */
export const within = (millis: number, event: Promise<unknown>): Promise<void> =>
  new Promise((resolve) => {
    // After a stall, timers run before the I/O that arrived during it.
    const timer = setTimeout(() => setImmediate(resolve), Math.min(millis, 2 ** 31 - 1))
    const settle = (): void => {
      clearTimeout(timer)
      resolve()
    }
    event.then(settle, settle)
  })
