/** The transport to a target. */
import * as Effect from "effect/Effect"
import { ConnectionFailed, type StreamTransport, Transport } from "mcp-negotiate"
import type { Options } from "../oauth/Options.ts"
import type { Command, Remote, Target } from "./Target.ts"

/** Where one process's own log goes. */
export interface Stderr {
  readonly write: (text: string) => void
  readonly end?: () => void
}

/** How the library reaches a URL for us. */
export const optionsOf = ({ headers, headerCommand, login }: Remote): Options => ({
  headers:
    headerCommand === undefined
      ? headers
      : async (signal) => ({ ...headers, ...(await (await import("./HeaderCommand.ts")).run(headerCommand, signal)) }),
  login,
  proxy: "env"
})

/** Every socket has the same host in its URL, so a login that is stored for that URL is some other server's. */
const remote = async (target: Remote): Promise<Transport> => {
  const [{ url, socketPath }, options] = [target, optionsOf(target)]
  return socketPath === undefined
    ? (await import("../oauth/OAuth.ts")).make(url, options)
    : (await import("../transports/LocalHttpTransport.ts")).make(socketPath, url, options.headers)
}

const local = async (
  { command, args, env = {}, cwd, defaults = {} }: Command,
  stderr?: () => Stderr
): Promise<Transport> => {
  const ChildProcessTransport = await import("../transports/ChildProcessTransport.ts")
  const unset = Object.entries(defaults).filter(([name]) => process.env[name] === undefined)
  const logging = (log?: Stderr): StreamTransport =>
    ChildProcessTransport.make(command, args, {
      env: { ...Object.fromEntries(unset), ...env },
      cwd,
      stderr: log?.write
    })
  const made = logging()
  const ownLog = Effect.acquireRelease(
    Effect.sync(() => stderr?.()),
    (log) => Effect.sync(() => log?.end?.())
  )
  return {
    ...made,
    // Two entries may differ in nothing else, and must not share a verdict.
    key: Object.keys(env).length === 0 ? made.key : JSON.stringify([made.key, env]),
    open: (limits) => Effect.flatMap(ownLog, (log) => logging(log).open(limits))
  }
}

/** The transport to a target, with nothing run yet. Only the kind that is needed is loaded. */
export const untried = (target: Target, stderr?: () => Stderr): Effect.Effect<Transport> =>
  Effect.promise(() => ("url" in target ? remote(target) : local(target, stderr)))

/** The same, once its header command has run. A bridge would otherwise learn of a broken one from its first client. */
export const transport = (target: Target, stderr?: () => Stderr): Effect.Effect<Transport, ConnectionFailed> =>
  Effect.tap(untried(target, stderr), ({ renewable }) =>
    "url" in target && target.headerCommand !== undefined && renewable !== undefined
      ? Effect.mapError(renewable.current, ({ message }) => new ConnectionFailed({ message, trace: [] }))
      : Effect.void
  )

/** Runs an effect with a transport, on timers that stand still while someone logs in. */
export const using = <A, E, R>(
  made: Effect.Effect<Transport, ConnectionFailed>,
  effect: Effect.Effect<A, E, R>
): Effect.Effect<A, E | ConnectionFailed, Exclude<R, Transport>> =>
  Effect.flatMap(made, (transport) =>
    Effect.provideService(transport.renewable?.untimed(effect) ?? effect, Transport, transport)
  )
