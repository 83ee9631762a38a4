/** A transcript as it is stored. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { TransportError } from "mcp-negotiate"

/** One thing that happened on a transport. */
export interface Entry {
  /** Milliseconds since the recording began. */
  readonly at: number
  /** Numbers the connections and HTTP exchanges together, from 1. */
  readonly channel: number
  /** The side that acted. */
  readonly from: "client" | "server"
  /** A stream has `open` and then `text`; an exchange has `request`, `reply` and then `text` in pieces. */
  readonly event: "open" | "request" | "reply" | "text" | "end"
  /** The HTTP method of a `request`. */
  readonly method?: string | undefined
  /** The status of a `reply`. */
  readonly status?: number | undefined
  /** The headers of a `request` or a `reply`, without those that may be secret. */
  readonly headers?: Readonly<Record<string, string>> | undefined
  /** What was sent. On a `reply`, present when the body came whole. */
  readonly text?: string | undefined
  /** The text is only the head of a message that passed the size limit. */
  readonly oversized?: boolean | undefined
  /** Why a channel ended, if it failed. */
  readonly fault?: Pick<TransportError, "kind" | "message"> | undefined
}

/** Everything that a client sent and received, in order, as plain JSON. */
export interface Transcript {
  /** The version of this format. */
  readonly version: 1
  /** The traits of the recorded transport. `fallback` names the one that it falls back to. */
  readonly transport: {
    readonly kind: "stream" | "exchange"
    readonly name: string
    readonly restartable?: boolean | undefined
    readonly credentials?: boolean | undefined
    readonly fallback?: string | undefined
  }
  /** What happened, oldest first. */
  readonly entries: ReadonlyArray<Entry>
}

const Entry = Schema.Struct({
  at: Schema.Finite,
  channel: Schema.Int,
  from: Schema.Literals(["client", "server"]),
  event: Schema.Literals(["open", "request", "reply", "text", "end"]),
  method: Schema.optional(Schema.String),
  status: Schema.optional(Schema.Int),
  headers: Schema.optional(Schema.Record(Schema.String, Schema.String)),
  text: Schema.optional(Schema.String),
  oversized: Schema.optional(Schema.Boolean),
  fault: Schema.optional(
    Schema.Struct({ kind: Schema.Literals(["unreachable", "closed", "network", "opaque"]), message: Schema.String })
  )
})

const Transcript: Schema.Codec<Transcript> = Schema.Struct({
  version: Schema.Literal(1),
  transport: Schema.Struct({
    kind: Schema.Literals(["stream", "exchange"]),
    name: Schema.String,
    restartable: Schema.optional(Schema.Boolean),
    credentials: Schema.optional(Schema.Boolean),
    fallback: Schema.optional(Schema.String)
  }),
  entries: Schema.Array(Entry)
})

/** What stands before, between and after the entries of a saved transcript. */
export const layout = {
  head: (transport: Transcript["transport"]): string =>
    `{"version":1,"transport":${JSON.stringify(transport)},"entries":[\n`,
  between: ",\n",
  tail: "\n]}\n"
}

/** The text to save: JSON with one entry on each line, so that two transcripts can be compared with diff. */
export const stringify = ({ transport, entries }: Transcript): string =>
  layout.head(transport) + entries.map((entry) => JSON.stringify(entry)).join(layout.between) + layout.tail

/** Reads a saved transcript. */
export const parse = (text: string): Effect.Effect<Transcript, Schema.SchemaError> =>
  Effect.suspend(() => Schema.decodeUnknownEffect(Schema.fromJsonString(Transcript))(text.replace(/^\uFEFF/, "")))
