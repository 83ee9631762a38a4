/** A transcript as it is stored. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"

const Entry = Schema.Struct({
  /** Milliseconds since the recording began. */
  at: Schema.Finite,
  /** Numbers the connections and HTTP exchanges together, from 1. */
  channel: Schema.Int,
  from: Schema.Literals(["client", "server"]),
  /** A stream has `open` and then `text`; an exchange has `request`, `reply` and then `text` in pieces. */
  event: Schema.Literals(["open", "request", "reply", "text", "end"]),
  method: Schema.optional(Schema.String),
  status: Schema.optional(Schema.Int),
  headers: Schema.optional(Schema.Record(Schema.String, Schema.String)),
  /** On a `reply`, present when the body came whole. */
  text: Schema.optional(Schema.String),
  /** The text is only the head of a message that passed the size limit. */
  oversized: Schema.optional(Schema.Boolean),
  fault: Schema.optional(
    Schema.Struct({ kind: Schema.Literals(["unreachable", "closed", "network", "opaque"]), message: Schema.String })
  )
})

const Transcript = Schema.Struct({
  version: Schema.Literal(1),
  transport: Schema.Struct({
    kind: Schema.Literals(["stream", "exchange"]),
    name: Schema.String,
    restartable: Schema.optional(Schema.Boolean),
    credentials: Schema.optional(Schema.Boolean),
    /** The name of the transport that it falls back to. */
    fallback: Schema.optional(Schema.String)
  }),
  entries: Schema.Array(Entry)
})

/** One thing that happened on a transport. */
export type Entry = typeof Entry.Type

/** Everything that a client sent and received, in order, as plain JSON. */
export type Transcript = typeof Transcript.Type

/** The text to save: JSON with one entry on each line, so that two transcripts can be compared with diff. */
export const stringify = ({ version, transport, entries }: Transcript): string =>
  `{"version":${version},"transport":${JSON.stringify(transport)},"entries":[\n${entries
    .map((entry) => JSON.stringify(entry))
    .join(",\n")}\n]}\n`

/** Reads a saved transcript. */
export const parse = (text: string): Effect.Effect<Transcript, Schema.SchemaError> =>
  Effect.suspend(() => Schema.decodeUnknownEffect(Schema.fromJsonString(Transcript))(text.replace(/^\uFEFF/, "")))
