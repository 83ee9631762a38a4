/** Legacy sessions in Redis 6 or later, so that any replica can serve any request. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Predicate from "effect/Predicate"
import type * as Scope from "effect/Scope"
import { type Limits, type SessionRecord, SessionStore } from "mcp-negotiate"
import * as Builtins from "../Builtins.ts"
import { fieldsOf, objectIn } from "../Json.ts"

/** How a store uses its Redis. */
export interface Options {
  /** Starts every key and the channel. Replicas share one, and other servers need another. Default "mcp-negotiate:". */
  readonly prefix?: string | undefined
  /** How long Redis may take to answer before it counts as down. Default 2 seconds. */
  readonly timeout?: Duration.Input | undefined
}

const format = 1

// KEYS[1] is a session. KEYS[2] orders all sessions by expiry, to count the live ones on Redis's own clock.
const now = `local time = redis.call("TIME") local now = time[1] * 1000 + math.floor(time[2] / 1000)`
const index = `redis.call("ZADD", KEYS[2], now + ARGV[1], KEYS[1])
  if redis.call("PTTL", KEYS[2]) < tonumber(ARGV[1]) then redis.call("PEXPIRE", KEYS[2], ARGV[1]) end`
const scripts = {
  create: `${now}
    redis.call("ZREMRANGEBYSCORE", KEYS[2], "-inf", now)
    if redis.call("ZCARD", KEYS[2]) >= tonumber(ARGV[2]) then return 0 end
    redis.call("SET", KEYS[1], ARGV[3], "PX", ARGV[1]) ${index} return 1`,
  touch: `${now}
    if redis.call("PEXPIRE", KEYS[1], ARGV[1]) == 1 then ${index} end
    return redis.call("GET", KEYS[1])`,
  swap: `if redis.call("GET", KEYS[1]) ~= ARGV[1] then return 0 end
    redis.call("SET", KEYS[1], ARGV[2], "KEEPTTL") return 1`,
  remove: `redis.call("DEL", KEYS[1]) return redis.call("ZREM", KEYS[2], KEYS[1])`
}

const isRecord = (value: unknown): value is SessionRecord => {
  const { version, capabilities, owner = "", warned, subscriptions } = fieldsOf(value)
  if (!Predicate.isObject(capabilities) || !Predicate.isBoolean(warned) || !Array.isArray(subscriptions)) return false
  return [version, owner].every(Predicate.isString) && subscriptions.every(Predicate.isString)
}

const encode = (record: SessionRecord): string => JSON.stringify({ format, record })

/** A damaged record is no session, and its client opens another. A later release's is left to that release. */
const decode = (text: unknown): Effect.Effect<SessionRecord | undefined, SessionStore.StoreUnavailable> => {
  const stored = typeof text === "string" ? objectIn(text) : undefined
  if (typeof stored?.format !== "number" || stored.format === format) {
    return Effect.succeed(isRecord(stored?.record) ? stored.record : undefined)
  }
  const message = `A session is stored in format ${stored.format}, and this release reads format ${format}.`
  return Effect.fail(new SessionStore.StoreUnavailable({ message }))
}

/** Redis takes whole numbers only, and a limit may be `Infinity`. */
const whole = (limit: number): string => String(Math.min(Math.ceil(limit), 2 ** 45))

const idle = ({ sessionIdleMs }: Limits): string => whole(sessionIdleMs)

const databaseOf = (url: string): number => {
  const parsed = URL.canParse(url) ? new URL(url) : undefined
  if (parsed && /^rediss?:$/.test(parsed.protocol) && parsed.hostname !== "" && /^\/?\d*$/.test(parsed.pathname)) {
    return Number(parsed.pathname.slice(1))
  }
  throw new RangeError("The Redis URL must have the form redis[s]://[user:password@]host[:port][/database].")
}

/** A store on the Redis at a `redis:` or `rediss:` URL. It is made even while Redis is down, and recovers by itself. */
export const make: (url: string, options?: Options) => Effect.Effect<SessionStore.SessionStore, never, Scope.Scope> =
  Effect.fnUntraced(function* (url: string, { prefix = "mcp-negotiate:", timeout = "2 seconds" }: Options = {}) {
    // Unlike a key, a channel is shared by all of a server's databases.
    const channel = `${prefix}signals:${databaseOf(url)}`
    const [RedisConnection, RedisInbox] = yield* Effect.promise(() =>
      Promise.all([import("./RedisConnection.ts"), import("./RedisInbox.ts")])
    )
    const receivers = new Set<(message: Buffer) => void>()
    const onMessage = (message: Buffer): void => receivers.forEach((receive) => receive(message))
    const timeoutMs = Duration.toMillis(timeout)
    const send = yield* RedisConnection.make({ url, timeoutMs, channel, absentKey: `${prefix}session:none`, onMessage })

    // An id is a credential, and keys show up in backups, listings and the slow log.
    const keyOf = (id: string): string =>
      `${prefix}session:${Builtins.crypto().createHash("sha256").update(id).digest("hex")}`
    const run = (script: keyof typeof scripts, id: string, ...args: ReadonlyArray<string>) =>
      send("EVAL", scripts[script], "2", keyOf(id), `${prefix}sessions`, ...args)

    const receive: SessionStore.Replicas["receive"] = Effect.fnUntraced(function* (onText, limits) {
      const receiver = yield* RedisInbox.make(onText, limits?.memoryBytes ?? Infinity)
      yield* Effect.acquireRelease(
        Effect.sync(() => receivers.add(receiver)),
        () => Effect.sync(() => receivers.delete(receiver))
      )
    })

    return {
      create: (id, record, limits) =>
        Effect.map(run("create", id, idle(limits), whole(limits.sessions), encode(record)), (made) => made === 1),
      touch: (id, limits) => Effect.flatMap(run("touch", id, idle(limits)), decode),
      update: Effect.fnUntraced(function* (id, change) {
        for (;;) {
          const text = yield* send("GET", keyOf(id))
          const record = yield* decode(text)
          if (record === undefined || (yield* run("swap", id, String(text), encode(change(record)))) === 1) return
        }
      }),
      remove: (id) => Effect.asVoid(run("remove", id)),
      replicas: { broadcast: (text) => Effect.asVoid(send("PUBLISH", channel, text)), receive }
    }
  })

/** Provides `make` as the `SessionStore`. */
export const layer = (url: string, options?: Options): Layer.Layer<SessionStore.SessionStore> =>
  Layer.effect(SessionStore.SessionStore, make(url, options))
