/** One connection's transcript, written as it happens. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { Log, type Transport } from "mcp-negotiate"
// These are no part of the testkit's API. They lie at this place both in a checkout and once installed.
import { type Entry, layout } from "../../../testkit/dist/transcript/Format.js"
import { writer } from "../../../testkit/dist/transcript/Log.js"
import * as Record from "../../../testkit/dist/transcript/Record.js"
import type { Folder } from "./RecordFolder.ts"
import * as Redaction from "./Redaction.ts"
import type { Target } from "./Target.ts"

/** Stands for the first entry that did not fit, so that a replay fails there and does not wait for ever. */
const cutAt = ({ at, channel }: Entry): Entry => ({
  at,
  channel,
  from: "server",
  event: "end",
  fault: { kind: "closed", message: "the recording reached its size limit here" }
})

export const make: (
  folder: Folder,
  transport: Transport,
  target: Target,
  server: string | undefined
) => Effect.Effect<Transport, never, Scope.Scope> = Effect.fnUntraced(function* (folder, transport, target, server) {
  const run = Effect.runForkWith(yield* Effect.context())
  const file = folder({ server, tail: layout.tail, warn: (text) => void run(Log.warning(text)) })
  yield* Effect.addFinalizer(() => Effect.sync(file.close))
  const redaction = Redaction.make(transport, target)

  let isFirst = true
  // A grant changes what a 401 means, and is known only by the time of the first request.
  const head = (): string =>
    layout.head({ ...Record.traitsOf(transport), ...(redaction.isGranted() && { credentials: true }) })
  const textOf = (entry: Entry): string => (isFirst ? head() : layout.between) + JSON.stringify(entry)
  const write = (entry: Entry): void => {
    file.append(
      () => textOf(entry),
      () => textOf(cutAt(entry))
    )
    isFirst = false
  }
  return Record.into(redaction.transport, writer(yield* Clock.Clock, write, redaction.hide))
})
