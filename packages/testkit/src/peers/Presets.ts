/** Released servers, as they answered probes, handshakes and calls in each order, on stdio and on HTTP. */
import * as Spec from "../Spec.ts"
import type { Quirk, ServerPeer } from "./ServerQuirk.ts"

const peer = (versions: ReadonlyArray<string>, ...quirks: ReadonlyArray<Quirk>): ServerPeer => ({ versions, quirks })

const [legacy, modern, dual] = [Spec.upTo("2025-11-25"), [Spec.firstModern], Spec.upTo(Spec.firstModern)]
const streams: Quirk = { _tag: "StreamsReplies" }
const anyHeader: Quirk = { _tag: "IgnoresVersionHeader" }
const sseOnly: Quirk = { _tag: "SseOnly" }

const typescript1: ReadonlyArray<Quirk> = [
  { _tag: "RunsUninitialized" },
  { _tag: "RefusesSession", fresh: true, status: 400, code: -32000 },
  streams
]

const python1: ReadonlyArray<Quirk> = [
  { _tag: "Error", on: "early", code: -32600, id: "server-error", only: "http" },
  { _tag: "Error", on: "early", code: -32602 },
  { _tag: "Error", on: "probe", code: -32602 },
  streams
]

const effect = (supported: ReadonlyArray<string>): ReadonlyArray<Quirk> => [
  { _tag: "RefusesSession", code: -32600, id: "own" },
  { _tag: "RefusesHeader", exact: true, code: -32022, id: "own", data: { supported } }
]

const releases = {
  "typescript 1.0": peer(["2024-11-05"], ...typescript1, sseOnly),
  "typescript 1.10": peer(["2024-11-05"], ...typescript1, anyHeader),
  "typescript 1.13": peer(Spec.upTo("2025-06-18"), ...typescript1),
  "typescript 1.32": peer(legacy, ...typescript1),
  "typescript 1.32 stateless": peer(legacy, ...typescript1, { _tag: "Stateless" }),
  "typescript 2.6": peer(
    dual,
    { _tag: "Sticks" },
    { _tag: "Stateless" },
    { _tag: "Error", on: "mixed", code: -32020 },
    { _tag: "RefusesHeader", code: -32602, id: "own" }
  ),
  "typescript 2.6 modern": peer(modern, { _tag: "Error", on: "mixed", code: -32020 }),
  "python 1.4": peer(
    ["2024-11-05"],
    { _tag: "Wedges", only: "stream" },
    { _tag: "Exits", on: "early", only: "http" },
    { _tag: "Exits", on: "probe", only: "http" },
    sseOnly
  ),
  "python 1.9": peer(Spec.upTo("2025-03-26"), ...python1, anyHeader, {
    _tag: "RefusesSession",
    status: 400,
    code: null
  }),
  "python 1.28": peer(
    legacy,
    ...python1,
    { _tag: "RefusesSession", code: -32600, id: "server-error" },
    { _tag: "RefusesHeader", code: -32600, id: "server-error" }
  ),
  "python 2.0": peer(
    dual,
    { _tag: "Sticks", strict: true },
    { _tag: "Error", on: "mixed", code: -32602 },
    { _tag: "RefusesSession", code: -32600 },
    { _tag: "RefusesHeader", code: -32602, id: "own" }
  ),
  "effect 4.2": peer(dual, ...effect(dual), { _tag: "Lists", versions: dual }),
  "effect 4.2 legacy": peer(
    legacy,
    ...effect(legacy),
    { _tag: "Error", on: "early", code: -32022, data: { supported: legacy }, only: "http" },
    { _tag: "Error", on: "probe", code: -32601 },
    { _tag: "Error", on: "early", code: -32603 }
  ),
  "effect 4.2 modern": peer(
    modern,
    { _tag: "Error", on: "mixed", code: -32602 },
    { _tag: "Error", on: "initialize", code: -32020, only: "http" },
    { _tag: "Error", on: "unversioned", code: -32020, only: "http" },
    { _tag: "Error", on: "initialize", code: -32022 },
    { _tag: "Error", on: "unversioned", code: -32602 }
  )
}

/** Peers that negotiate as released SDK servers do, by SDK and release. */
export const presets: Readonly<Record<keyof typeof releases, ServerPeer>> = releases
