/** A client's side of stdio: the server is a child process. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { type Connection, type Limits, Lines, type StreamTransport, Transport, TransportError } from "mcp-negotiate"
import { resolve } from "node:path"
import * as Environment from "../Environment.ts"
import * as Inflow from "./Inflow.ts"
import * as Outflow from "./Outflow.ts"
import { within } from "../Grace.ts"
import * as ProcessTree from "./ProcessTree.ts"

/** How a server process is run. */
export interface Options {
  /** Added to this process's environment. `undefined` removes a variable. */
  readonly env?: Readonly<Record<string, string | undefined>> | undefined
  /** The server's working directory. Default: this process's. */
  readonly cwd?: string | undefined
  /** Gets what the server writes to stderr, in any pieces. Its end is also kept for the error when it exits. */
  readonly stderr?: ((text: string) => void) | undefined
  /** How long the server has to exit after the end of stdin, and again after SIGTERM. Default 1 second. */
  readonly grace?: Duration.Input | undefined
}

const tailLength = 2048
/** How long the pipes are read after an exit, if a descendant keeps them open. */
const lingerMs = 100

const attach = (
  { root, stop }: ProcessTree.ProcessTree,
  options: Options,
  limits: Limits,
  explain: (error: unknown) => TransportError
): { readonly connection: Connection; readonly close: () => Promise<void> } => {
  const inflow = Inflow.make(root.stdout)
  const outflow = Outflow.make<TransportError>(root.stdin)
  let tail = ""
  root.stderr.setEncoding("utf8").on("data", (text: string) => {
    tail = (tail + text).slice(-tailLength)
    options.stderr?.(text)
  })

  const closed = (message: string): TransportError =>
    new TransportError({ kind: "closed", message, stderr: tail.trim() || undefined })
  const end = (error: TransportError): void => {
    outflow.end(Effect.fail(error))
    inflow.end(error)
  }

  const drained = new Promise((done) => root.once("close", done))
  const exited = new Promise((done) => root.once("exit", done))
  root.once("exit", (code, signal) => {
    inflow.readAhead()
    void within(lingerMs, drained).then(() => {
      end(closed(signal === null ? `the process exited with code ${code}` : `the process was ended by ${signal}`))
      // What is left of the tree goes now, while its group's id cannot yet belong to another.
      return stop()
    })
  })
  // Windows tells of a missing command only after it has started the interpreter.
  root.on("error", (error) => end(explain(error)))

  // A broken pipe is nearly always the first sign of an exit, and the exit says more.
  const unlessExit = (report: () => void) => (): void =>
    void within(1000, exited).then(() => {
      if (root.exitCode === null && root.signalCode === null) report()
    })
  const outputClosed = unlessExit(() => end(closed("the process closed its stdout")))
  const inputClosed = unlessExit(() => outflow.end(Effect.fail(closed("the process closed its stdin"))))
  root.stdout.on("end", outputClosed).on("error", outputClosed)
  root.stdin.on("error", inputClosed)
  root.stderr.on("error", () => {})

  return {
    connection: Lines.make({ read: inflow.lent, write: outflow.write }, limits),
    close: () => {
      end(closed("the connection was closed"))
      return stop()
    }
  }
}

/** The transport that starts a command, with no shell. Closing it ends the command and all that it started. */
export const make = (command: string, args: ReadonlyArray<string> = [], options: Options = {}): StreamTransport => {
  const cwd = resolve(options.cwd ?? "")
  const graceMs = Duration.toMillis(options.grace ?? "1 second")
  const explain = (error: unknown): TransportError =>
    new TransportError({ kind: "unreachable", message: ProcessTree.whyNotStarted(command, cwd, error) })
  const start = async (limits: Limits): Promise<ReturnType<typeof attach>> => {
    const env = Environment.merge(process.env, options.env)
    const tree = await ProcessTree.start(command, args, { cwd, env, graceMs })
    return attach(tree, options, limits, explain)
  }
  return {
    kind: "stream",
    name: "stdio",
    key: JSON.stringify([command, args, cwd]),
    restartable: true,
    open: (limits) =>
      Effect.acquireRelease(Effect.tryPromise({ try: () => start(limits), catch: explain }), ({ close }) =>
        Effect.promise(close)
      ).pipe(Effect.map(({ connection }) => connection))
  }
}

/** Provides `make` as the `Transport`. */
export const layer = (command: string, args?: ReadonlyArray<string>, options?: Options): Layer.Layer<Transport> =>
  Layer.sync(Transport, () => make(command, args, options))
