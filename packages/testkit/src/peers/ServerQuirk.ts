/** The ways in which a simulated server can differ from a faultless one. They are plain JSON, and they compose. */
import type { JsonObject } from "mcp-negotiate"

/**
 * The requests that a scripted reaction is for. `early` is any but `initialize` outside a legacy session, `call` any but
 * `initialize` and the probe, `unversioned` a call with no version in its `_meta`, and `mixed` an `initialize` that
 * has a modern version header.
 */
export type Moment = "probe" | "initialize" | "early" | "call" | "unversioned" | "mixed" | "any"

/** What a server does in place of serving a request: every time, or the first `times`. */
export type Reaction = { readonly on: Moment; readonly times?: number | undefined } & (
  | {
      readonly _tag: "Error"
      readonly code: number
      readonly data?: JsonObject | undefined
      /** Replaces the request's id. */
      readonly id?: string | null | undefined
      /** Default 400. */
      readonly status?: number | undefined
      /**
       * Runs the tool first and then fails, as a handler does: always with the request's id, and never with an error
       * that would prove that it had not run.
       */
      readonly afterRunning?: boolean | undefined
    }
  | {
      readonly _tag: "Result"
      readonly result: JsonObject
      /** Replaces the request's id. */
      readonly id?: number | undefined
    }
  | {
      readonly _tag: "Silent"
      /** On HTTP, opens an event stream and leaves it empty, as a gateway does. */
      readonly streams?: boolean | undefined
    }
  /** On HTTP the connection breaks. */
  | { readonly _tag: "Exits"; readonly afterRunning?: boolean | undefined }
  /** Has no effect on a stream. */
  | {
      readonly _tag: "Status"
      readonly status: number
      readonly headers?: Readonly<Record<string, string>> | undefined
      readonly body?: string | undefined
      /** Runs the tool first, as behind a gateway that stops waiting. Only a 5xx leaves it open whether a tool ran. */
      readonly afterRunning?: boolean | undefined
    }
)

/** The error in a refusal. A null `code` is no message at all. `id` is null unless given, or "own" for the request's. */
export interface Wording {
  /** The error's code. */
  readonly code?: number | null | undefined
  /** The response's id. */
  readonly id?: string | undefined
  /** The error's data. */
  readonly data?: JsonObject | undefined
}

/** What released servers do, and clients must live with. */
type Habit =
  | { readonly _tag: "SlowStart"; readonly ms: number }
  | { readonly _tag: "CrashesAtStart"; readonly times?: number | undefined }
  /** Prints a line that is no message when it starts. */
  | { readonly _tag: "Banner" }
  /** Ignores an early request on a stream, and exits at the next line. */
  | { readonly _tag: "Wedges" }
  /** Serves calls on a stream before `initialize`, under legacy rules. */
  | { readonly _tag: "RunsUninitialized" }
  /** A stream keeps the era of its first call or handshake. If `strict`, a probe counts and the other era is refused. */
  | { readonly _tag: "Sticks"; readonly strict?: boolean | undefined }
  /** Lists these in place of its modern versions. */
  | { readonly _tag: "Lists"; readonly versions: ReadonlyArray<string> }
  /** Answers an `initialize` that it does not speak with an error, not a counter-offer. */
  | { readonly _tag: "RefusesOffer"; readonly listing: boolean }
  /** Speaks other versions once `after` calls have run. Sessions end, and a process exits unless it is swapped `live`. */
  | {
      readonly _tag: "Redeploys"
      readonly after: number
      readonly versions: ReadonlyArray<string>
      readonly live?: boolean | undefined
    }
  /** Forgets its HTTP sessions once `after` calls have run, or with 0 as the first call arrives. */
  | { readonly _tag: "LosesSession"; readonly after: number }
  /** Refuses an unknown session in its own way: always, or with `fresh` only while it has none. Default 404, -32001. */
  | ({
      readonly _tag: "RefusesSession"
      readonly status?: 400 | 404 | undefined
      readonly fresh?: boolean | undefined
    } & Wording)
  /** Refuses a legacy version header in its own way, and if `exact` even a supported one that was not agreed. */
  | ({ readonly _tag: "RefusesHeader"; readonly exact?: boolean | undefined } & Wording)
  /** Mints no HTTP sessions, and so serves calls before `initialize`. */
  | { readonly _tag: "Stateless" }
  /** Answers a POST with an event stream that starts with a comment and an empty event. */
  | {
      readonly _tag: "StreamsReplies"
      readonly leftOpen?: boolean | undefined
      /** How long the stream stays empty before the answer to a probe. */
      readonly probeMs?: number | undefined
    }
  /** Answers a POST as plain text, under an id of its own. */
  | { readonly _tag: "MislabelsReplies" }
  /** Hosts only the HTTP+SSE transport of 2024-11-05. If `guarded`, the request for its stream gets 401. */
  | { readonly _tag: "SseOnly"; readonly guarded?: boolean | undefined }

/** A broken rule of the specification, for a checker to find. */
type Breach =
  | { readonly _tag: "NamesNoVersions" }
  /** Serves a modern request whose headers differ from its body. */
  | { readonly _tag: "IgnoresHeaderMismatch" }
  /** Serves a legacy request whatever its version header says. */
  | { readonly _tag: "IgnoresVersionHeader" }
  /** Agrees to whatever `initialize` offers. */
  | { readonly _tag: "EchoesAnyVersion" }
  /** Serves a modern request whatever version it names. */
  | { readonly _tag: "ServesAnyVersion" }
  /** The same, but only once its process has served a modern call. */
  | { readonly _tag: "ChecksVersionOnce" }
  | { readonly _tag: "ServesAnySession" }
  /** Serves a modern request that declares no capabilities. */
  | { readonly _tag: "ServesIncompleteMeta" }
  /** Answers every GET and DELETE with 200. */
  | { readonly _tag: "ServesAnyVerb" }
  /** Refuses a legacy request that has no version header, whatever was agreed. */
  | { readonly _tag: "RequiresVersionHeader" }
  /** Answers an offer that it does not speak with this version, not its newest. */
  | { readonly _tag: "CounterOffers"; readonly version: string }
  /** Leaves a field out of every result. */
  | { readonly _tag: "Omits"; readonly field: string }
  /** Sends every refusal with this HTTP status. */
  | { readonly _tag: "WrongStatus"; readonly status: number }
  | { readonly _tag: "RunsTwice" }

/** One departure from a faultless server. `only` confines it to one kind of link. */
export type Quirk = (Reaction | Habit | Breach) & { readonly only?: "stream" | "http" | undefined }

/** A server to simulate. Its versions give its era. */
export interface ServerPeer {
  /** The versions that it speaks. */
  readonly versions: ReadonlyArray<string>
  /** How it departs from a faultless server. */
  readonly quirks: ReadonlyArray<Quirk>
}

export const quirksOn = (link: "stream" | "http", { quirks }: ServerPeer): ReadonlyArray<Quirk> =>
  quirks.filter(({ only = link }) => only === link)

export const find = <Q extends { readonly _tag: string }, Tag extends Q["_tag"]>(
  quirks: ReadonlyArray<Q>,
  tag: Tag
): (Q & { readonly _tag: Tag }) | undefined => quirks.find((quirk): quirk is Q & { _tag: Tag } => quirk._tag === tag)
