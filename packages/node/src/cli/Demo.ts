/** `demo`: real negotiations between this process, its children and a loopback listener. Nothing shown is canned. */
import { fileURLToPath } from "node:url"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { type Client, type ClientError, Revision, Server } from "mcp-negotiate"
import * as HttpListener from "../listeners/HttpListener.ts"
import * as Connect from "./Connect.ts"
import * as DemoTools from "./DemoTools.ts"
import { print, type Program, waitingFor } from "./Program.ts"
import * as Report from "./Report.ts"
import type { Target } from "./Target.ts"
import * as Terminal from "./Terminal.ts"

export const usage = ""

export const flags = {}

interface Scene {
  readonly title: string
  /** The server runs as a child process if it is legacy, and behind a loopback listener if it is modern. */
  readonly server: Revision.Era
  readonly client: Connect.Settings["options"]
  /** The era that the two must agree on, or the tag of the error that must say why they cannot. */
  readonly ends: Revision.Era | ClientError["_tag"]
}

const { version: newest } = Revision.newest
const future = `${Number.parseInt(newest) + 1}-01-15`

const scenes: ReadonlyArray<Scene> = [
  { title: "A dual-era client meets a legacy server", server: "legacy", client: {}, ends: "legacy" },
  { title: "The same client meets a modern server", server: "modern", client: {}, ends: "modern" },
  {
    title: `A client pinned to ${newest} meets the legacy server`,
    server: "legacy",
    client: { mode: newest },
    ends: "RpcError"
  },
  {
    title: `A client from the future speaks only ${future}`,
    server: "modern",
    client: { mode: future },
    ends: "VersionMismatch"
  },
  {
    title: `Another prefers ${future}, but still speaks ${newest}`,
    server: "modern",
    client: { revisions: [future, newest] },
    ends: "modern"
  }
]

const forecast = Effect.fnUntraced(function* (client: Client.Client) {
  const result = yield* client.request("tools/call", { name: "get_forecast", arguments: { city: "Oslo", days: 2 } })
  const [block] = result.content as ReadonlyArray<{ readonly text: string }>
  return { verdict: yield* client.verdict, weather: block?.text ?? "" }
})

const play = Effect.fnUntraced(function* ({ client: options, ends }: Scene, target: Target) {
  const outcome = yield* Effect.result(Connect.withClient({ target, options }, forecast))
  if (Result.isFailure(outcome)) {
    if (outcome.failure._tag !== ends) return yield* outcome.failure
    return Terminal.failure(Terminal.failureOf(outcome.failure))
  }
  const { verdict, weather } = outcome.success
  if (verdict.era !== ends) return yield* Effect.die(new Error(`Expected ${ends}, but agreed on ${verdict.version}.`))
  return `${Report.text(verdict)}\n\n  get_forecast → ${Terminal.paint("cyan", Terminal.line(weather))}`
}, Effect.scoped)

const heading = (text: string): string =>
  Terminal.paint("bold", `── ${text} `.padEnd(Terminal.widthOf(process.stdout), "─"))

const introduction = `MCP has two eras. A legacy server fixes a version with an initialize handshake; a modern one
(${Revision.versions(Revision.known, "modern").at(-1)} and later) reads it from every request. Each client below runs the same line of code,
a call to get_forecast, against a real child process or a real HTTP listener.`

export const run = (): Program =>
  Effect.gen(function* () {
    const server = yield* Server.make({ ...DemoTools.options, era: "modern" })
    const { url } = yield* HttpListener.listen(server, { host: "127.0.0.1", port: 0 })
    const bin = fileURLToPath(new URL("../bin.js", import.meta.url))
    const targets: Record<Revision.Era, Target> = {
      legacy: { command: process.execPath, args: [bin, "demo-server", "--era", "legacy"] },
      modern: { url: new URL(url), headers: {} }
    }
    yield* print(introduction)
    for (const [index, scene] of scenes.entries()) {
      // On a busy machine a child can take longer to start than the probe waits, which would tell another story.
      const patient = { ...scene, client: { ...scene.client, probeTimeout: 60_000 } }
      yield* print(`\n${heading(`${index + 1}. ${scene.title}`)}\n`)
      yield* print(yield* waitingFor(`the ${scene.server} server`, play(patient, targets[scene.server])))
    }
    yield* print(`\n${heading("Now try a server of your own")}\n`)
    yield* print("  mcp-negotiate probe -- node server.js\n  mcp-negotiate call tools/list http://localhost:3000/mcp")
  })
