/** The real side of `check-client`: a simulated server on a port or behind an executable, and the client's process. */
import { accessSync, constants, mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join, resolve } from "node:path"
import { fileURLToPath } from "node:url"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { type Connection, defaultLimits, type HttpEndpoint } from "mcp-negotiate"
import type { Running, Stage } from "../../../testkit/dist/check/Play.js"
import type { Host } from "../../../testkit/dist/Host.js"
import * as Builtins from "../Builtins.ts"
import { within } from "../Grace.ts"
import * as Binding from "../listeners/Binding.ts"
import * as RequestListener from "../listeners/RequestListener.ts"
import * as SocketListener from "../listeners/SocketListener.ts"
import * as ProcessTree from "../transports/ProcessTree.ts"

/** The client's command, or the server that it is to start, cannot be run. */
class CannotStart extends Data.TaggedError("CannotStart")<{ readonly message: string }> {}

const path = "/mcp"
const tailLength = 1024

const onHttp = Effect.fnUntraced(function* (host: Host) {
  const { limits, handle } = host.http()
  const run = Effect.runForkWith(yield* Effect.context())
  const listener = Builtins.http().createServer({ keepAliveTimeout: 0 }, (request, response) => {
    if (!request.url?.startsWith(path)) return void response.writeHead(404).end()
    // A simulated server that gives no reply has crashed, where a real listener would answer 500 for it.
    const breakOff = Effect.sync(() => {
      if (!response.headersSent) response.destroy()
    })
    const endpoint: HttpEndpoint = { limits, handle: (...exchange) => Effect.andThen(handle(...exchange), breakOff) }
    RequestListener.make(endpoint, run)(request, response)
  })
  yield* Effect.acquireRelease(Binding.bind(listener, {}), () =>
    Effect.sync(() => listener.close().closeAllConnections())
  )
  return `http://${Binding.boundTo(listener).authority}${path}`
})

/** It names everything in full, since clients scrub the environment. `NODE_OPTIONS` is meant for the client alone. */
const scriptOf = (port: number): readonly [name: string, text: string] => {
  const words = [process.execPath, fileURLToPath(new URL("../cli/Relay.js", import.meta.url)), String(port)]
  if (process.platform === "win32") {
    const command = words.map((word) => `"${word.replaceAll("%", "%%")}"`).join(" ")
    return ["server.cmd", `@set NODE_OPTIONS=\r\n@${command}\r\n`]
  }
  const command = words.map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(" ")
  return ["server", `#!/bin/sh\nunset NODE_OPTIONS\nexec ${command}\n`]
}

const inTemporaryFolder = <A>(act: () => A): Effect.Effect<A, CannotStart> =>
  Effect.try({
    try: act,
    catch: (error) => {
      const { code } = error as NodeJS.ErrnoException
      const message = `A stdio server cannot be written to ${JSON.stringify(tmpdir())} and run there (${code}).`
      return new CannotStart({ message: `${message} Set TMPDIR to another folder.` })
    }
  })

const onStdio = Effect.fnUntraced(function* (host: Host) {
  const accept = (connection: Connection): Effect.Effect<void> =>
    Effect.ignore(Effect.tapError(host.accept(connection), () => connection.send("1")))
  const address = yield* SocketListener.listen({ limits: defaultLimits, accept, drain: Effect.void })
  const folder = yield* Effect.acquireRelease(
    inTemporaryFolder(() => mkdtempSync(resolve(tmpdir(), "mcp-negotiate-"))),
    (folder) => Effect.sync(() => rmSync(folder, { recursive: true, force: true, maxRetries: 3 }))
  )
  const [name, text] = scriptOf((address as { readonly port: number }).port)
  const file = join(folder, name)
  yield* inTemporaryFolder(() => {
    writeFileSync(file, text, { mode: 0o700 })
    // The folder may be mounted with noexec, for which the client is not to blame.
    accessSync(file, constants.X_OK)
  })
  return file
})

const start = Effect.fnUntraced(function* (
  command: string,
  args: ReadonlyArray<string>
): Effect.fn.Return<Running, CannotStart, Scope.Scope> {
  const cwd = process.cwd()
  const explain = (error: unknown): CannotStart =>
    new CannotStart({ message: `The client cannot start: ${ProcessTree.whyNotStarted(command, cwd, error)}.` })
  const { root } = yield* Effect.acquireRelease(
    Effect.tryPromise({
      try: () => ProcessTree.start(command, args, { cwd, env: process.env, graceMs: 250 }),
      catch: explain
    }),
    ({ stop }) => Effect.promise(stop)
  )
  let tail = ""
  root.stdin.on("error", () => {}).end()
  root.stdout.resume()
  root.stderr.setEncoding("utf8").on("data", (text: string) => (tail = (tail + text).slice(-tailLength)))
  const drained = new Promise((done) => root.once("close", done))
  const exited = new Promise<number | string>((done) =>
    // A descendant may keep the pipes open.
    root.once("exit", (code, signal) => void within(100, drained).then(() => done(code ?? String(signal))))
  )
  return { exit: Effect.promise(() => exited), stderr: () => tail.trim() }
})

/** Starts `command` with one more argument, which leads to the host. */
export const launcher =
  (command: string, args: ReadonlyArray<string>): Stage<unknown>["launch"] =>
  (transport, host) =>
    Effect.flatMap(transport === "http" ? onHttp(host) : onStdio(host), (target) => start(command, [...args, target]))
