/** The options that every command with a target shares, and the client that they describe. */
import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import { Client, type ConnectionFailed, Revision } from "mcp-negotiate"
import { version } from "../Version.ts"
import * as Access from "./Access.ts"
import * as Arguments from "./Arguments.ts"
import { waitingFor } from "./Program.ts"
import * as Reach from "./Reach.ts"
import * as Recorder from "./Recorder.ts"
import * as Target from "./Target.ts"

export const usage = "[options] <URL | -- command args… | --config FILE --server NAME>"

export const flags = {
  ...Target.flags,
  mode: { value: "MODE", help: "auto (default), modern, legacy, or a YYYY-MM-DD version to pin" },
  opening: { value: "OPENING", help: "discover (default) probes first; lazy sends the request first" },
  timeout: { value: "SECONDS", help: "Give up after this long" },
  "probe-timeout": { value: "SECONDS", help: "How long a silent server gets before the next step (default 3)" },
  cache: { value: "FILE", help: "Remember verdicts in this file, to skip the probe next time" },
  ...Recorder.flags,
  json: { help: "Print one JSON object on stdout" },
  ...Access.flags
} satisfies Arguments.Flags

/** Whom to connect to, and how. */
export interface Settings {
  readonly target: Target.Target
  readonly options: Client.Options & { readonly timeout?: number | undefined }
  readonly cache?: string | undefined
  readonly recorder?: Recorder.Recorder | undefined
  /** The target's name in a host's configuration. */
  readonly server?: string | undefined
}

/** Reads `--mode`. Throws `UsageError`. */
export const modeOf = (args: Arguments.Arguments): string | undefined => {
  const mode = Arguments.text(args, "mode")?.toLowerCase()
  if (mode === undefined || ["auto", "modern", "legacy"].includes(mode) || Revision.find(mode)) return mode
  const known = Revision.versions(Revision.known).join(", ")
  throw new Arguments.UsageError(
    `--mode must be auto, modern, legacy or a revision as YYYY-MM-DD, not ${Arguments.show(mode)}. Known: ${known}.`
  )
}

/** Reads the shared options. Throws `UsageError`. */
export const parseOptions = (args: Arguments.Arguments): Omit<Settings, "target"> => {
  const timeout = Arguments.milliseconds(args, "timeout")
  return {
    options: {
      mode: modeOf(args),
      opening: Arguments.choice(args, "opening", ["discover", "lazy"]),
      probeTimeout: Arguments.milliseconds(args, "probe-timeout"),
      deadline: timeout,
      timeout
    },
    cache: Arguments.path(args, "cache"),
    recorder: Recorder.parse(args),
    server: Arguments.text(args, "server")
  }
}

/** Reads the shared options and the target. Throws `UsageError`. */
export const parse = (args: Arguments.Arguments): Settings => ({ ...parseOptions(args), target: Target.parse(args) })

/** Says what a slow negotiation is waiting for. With no era to fall back to, that may last until the deadline. */
export const agreeing = <A, E>({ target, options }: Settings, verdict: Effect.Effect<A, E>): Effect.Effect<A, E> => {
  const mayBeIgnored =
    "command" in target && (options.mode === "modern" || Revision.find(options.mode ?? "")?.era === "modern")
  const hint = mayBeIgnored ? " (a legacy server may never answer in this --mode)" : ""
  return waitingFor(`${Target.describe(target)} to agree on a version${hint}`, verdict)
}

/** Gives a client or a bridge the verdicts of `--cache`. */
export const cached = <A, R>(make: Effect.Effect<A, never, R>, cache: string | undefined): Effect.Effect<A, never, R> =>
  cache === undefined
    ? make
    : Effect.flatMap(
        Effect.promise(() => import("../stores/FileVerdictStore.ts")),
        (FileVerdictStore) => Effect.provide(make, FileVerdictStore.layer(cache))
      )

/** Does something with a client of the target. Time spent logging in counts against no timeout of that work either. */
export const withClient = <A, E>(
  { target, options, cache, recorder = (transport) => Effect.succeed(transport), server }: Settings,
  use: (client: Client.Client) => Effect.Effect<A, E, Scope.Scope>
): Effect.Effect<A, E | ConnectionFailed, Scope.Scope> => {
  const make = Client.make({ info: { name: "mcp-negotiate", version }, ...options })
  return Effect.flatMap(Effect.scope, (scope) => {
    const recorded = Effect.flatMap(Reach.transport(target), (transport) => recorder(transport, target, server))
    return Reach.using(Scope.provide(recorded, scope), Effect.flatMap(cached(make, cache), use))
  })
}
