/** Undoes a reply's `Content-Encoding` as the bytes come, and no faster than they are read, so a bomb stays packed. */
import * as Effect from "effect/Effect"
import * as Pull from "effect/Pull"
import * as Stream from "effect/Stream"
import { TransportError } from "mcp-negotiate"
import type { Transform } from "node:stream"
import * as Builtins from "../Builtins.ts"
import * as Inflow from "./Inflow.ts"

type Bytes = Stream.Stream<Uint8Array, TransportError>

const inflaters = new Map<string, (firstByte: number) => Transform>([
  ["gzip", () => Builtins.zlib().createGunzip()],
  ["x-gzip", () => Builtins.zlib().createGunzip()],
  // Some servers leave out the zlib header, whose first byte names method 8.
  [
    "deflate",
    (firstByte) => (firstByte % 16 === 8 ? Builtins.zlib().createInflate() : Builtins.zlib().createInflateRaw())
  ],
  ["br", () => Builtins.zlib().createBrotliDecompress()]
])

/** Servers put a charset in the header by mistake, and browsers forgive it. */
const unencoded = /^(identity|none|utf-?8|)$/
/** Each layer holds a window of its own, of up to 16 MB. */
const maxLayers = 3

const unreadable = (origin: string, why: string): TransportError =>
  new TransportError({ kind: "network", message: `the reply from ${origin} ${why}` })

const undo = (bytes: Bytes, coding: string, origin: string): Bytes =>
  Effect.gen(function* () {
    const pull = yield* Stream.toPull(bytes)
    // An empty body, as of a 202, ends here whatever its header says.
    const first = yield* pull
    const create = inflaters.get(coding)
    if (create === undefined) {
      const name = /^[\w.+-]{1,32}$/.test(coding) ? ` ${coding}` : ""
      return yield* unreadable(origin, `has the unknown Content-Encoding${name}; gzip, deflate and br can be read`)
    }
    const inflater = create(first[0][0] ?? 0)
    yield* Effect.addFinalizer(() => Effect.sync(() => inflater.destroy()))
    const inflow = Inflow.make(inflater)
    let broke: TransportError | undefined
    inflater.on("end", () => inflow.end(broke))
    inflater.on("error", ({ code }: NodeJS.ErrnoException) => {
      const fault = code === "Z_BUF_ERROR" ? "cut off" : "corrupt"
      inflow.end(broke ?? unreadable(origin, `has a ${coding} body that is ${fault}`))
    })
    const write = (chunks: ReadonlyArray<Uint8Array>): Effect.Effect<void> =>
      Effect.callback((resume) => void inflater.write(Buffer.concat(chunks), () => resume(Effect.void)))
    // What arrived before a break is still inflated, since it may hold the response.
    yield* write(first).pipe(
      Effect.andThen(Effect.forever(Effect.flatMap(pull, write))),
      Pull.catchDone(() => Effect.void),
      Effect.catch((error) => Effect.sync(() => (broke = error))),
      Effect.map(() => inflater.end()),
      Effect.forkScoped
    )
    return inflow.bytes
  }).pipe(
    Pull.catchDone(() => Effect.succeed<Bytes>(Stream.empty)),
    Stream.unwrap
  )

/** The body that `bytes` encode. `header` lists the codings in the order in which they were applied. */
export const body = (bytes: Bytes, header: string, origin: string): Bytes => {
  const codings = header
    .split(",")
    .map((coding) => coding.trim().toLowerCase())
    .filter((coding) => !unencoded.test(coding))
  return codings.length > maxLayers
    ? Stream.fail(unreadable(origin, `has more than ${maxLayers} layers of Content-Encoding`))
    : codings.reduceRight((inner, coding) => undo(inner, coding, origin), bytes)
}
