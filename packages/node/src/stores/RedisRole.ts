/** Finds out that a failover has demoted a Redis, without `ROLE` or `INFO`, which hosted ones often forbid. */
import * as Predicate from "effect/Predicate"

/** Redis 6 puts words of its own before an error from a script. */
export const isReadOnly = (error: unknown): boolean => error instanceof Error && /(^|-)READONLY /.test(error.message)

/**
 * Tries a write that changes nothing, since a proxy may answer `HELLO` itself and a replica may take writes. Only if
 * that is refused for another reason, as by an ACL or a full disk, does the role in `HELLO` decide.
 */
export const isDemoted = (send: (command: Array<string>) => Promise<unknown>, absentKey: string): Promise<boolean> =>
  send(["PEXPIRE", absentKey, "1"]).then(
    () => false,
    async (error: unknown) => {
      if (isReadOnly(error)) return true
      const hello = await send(["HELLO", "3"]).catch(() => undefined)
      return Predicate.isObject(hello) && hello["role"] === "replica"
    }
  )
