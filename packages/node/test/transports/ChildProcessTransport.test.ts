import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { defaultLimits, type StreamTransport } from "mcp-negotiate"
import { ChildProcessTransport } from "mcp-negotiate/node"
import { spawn } from "node:child_process"
import { once } from "node:events"
import { readFileSync, realpathSync } from "node:fs"
import { tmpdir } from "node:os"
import { fileURLToPath } from "node:url"
import { describe, expect, it, onTestFinished, vi } from "vitest"

const program = (name: string) => fileURLToPath(new URL(`../../../../test/transports/${name}.mjs`, import.meta.url))
const node = (code: string, options?: ChildProcessTransport.Options, ...args: Array<string>) =>
  ChildProcessTransport.make(process.execPath, ["-e", code, ...args], options)
const open = (transport: StreamTransport) =>
  Effect.gen(function* () {
    const { send, incoming } = yield* transport.open(defaultLimits)
    const inbox = yield* Stream.toQueue(incoming, { capacity: 16 })
    return { send, next: Effect.map(Queue.take(inbox), (frame) => frame as string) }
  })
const run = <A, E>(effect: Effect.Effect<A, E, Scope.Scope>) => Effect.runPromise(Effect.scoped(effect))
const firstLine = (transport: StreamTransport) => run(Effect.flatMap(open(transport), ({ next }) => next))
const failure = (transport: StreamTransport) =>
  run(Effect.flip(Effect.flatMap(transport.open(defaultLimits), ({ incoming }) => Stream.runDrain(incoming))))

/** In a container, a dead orphan may never be reaped. */
const running = (pid: string) => {
  try {
    process.kill(Number(pid), 0)
    if (process.platform !== "linux") return true
    // The kernel's flag for an exiting process is set before it closes the pipes, and so before the state is Z.
    const flags = readFileSync(`/proc/${pid}/stat`, "utf8").replace(/.*\) /s, "").split(" ")[6]
    return (Number(flags) & 4) === 0
  } catch {
    return false
  }
}
const stubborn = "process.on('SIGTERM', () => {}); setTimeout(() => {}, 100000); console.log(process.pid)"
const wrapper = ["-c", '"$0" -e "$1"; exit', process.execPath, stubborn]

describe("a child process", () => {
  it("gets its arguments untouched by a shell, the environment and the directory", async () => {
    vi.stubEnv("KEPT", "kept").stubEnv("DROPPED", "dropped")
    const code =
      "const e = process.env; console.log([process.argv[1], e.KEPT, e.DROPPED, e.ADDED, process.cwd()].join())"
    const options = { env: { ADDED: "added", DROPPED: undefined }, cwd: tmpdir() }
    expect(await firstLine(node(code, options, "$HOME; `a` *"))).toBe(
      `$HOME; \`a\` *,kept,,added,${realpathSync(tmpdir())}`
    )
  })

  it.for<[StreamTransport, RegExp]>([
    [ChildProcessTransport.make("no-such-command", ["secret"]), /^the command "no-such-command" was not found$/],
    [ChildProcessTransport.make("no-such-command --flag"), /give its arguments separately/],
    [ChildProcessTransport.make(fileURLToPath(import.meta.url)), /is not executable/],
    [node("", { cwd: "no-such-directory" }), /working directory ".*no-such-directory" does not exist/],
    [node("secret\0"), /could not be started \(ERR_INVALID_ARG_VALUE\)$/]
  ])("that cannot start says why (%#)", async ([transport, message]) => {
    expect(await failure(transport)).toMatchObject({ kind: "unreachable", message: expect.stringMatching(message) })
  })

  it("is never stuck on stderr, whose end explains its exit", async () => {
    let seen = 0
    const code = "process.stderr.write('x'.repeat(3e6) + 'the cause'); process.exitCode = 3"
    const error = await failure(node(code, { stderr: (text) => (seen += text.length) }))
    expect(error).toMatchObject({ kind: "closed", message: "the process exited with code 3" })
    expect(error.stderr).toMatch(/^x{1,4000}the cause$/)
    expect(seen).toBe(3e6 + 9)
  })

  it("fails a send with the exit, not with a broken pipe", async () => {
    const sending = Effect.flatMap(open(node("process.exit(4)")), ({ send }) => Effect.forever(send("x".repeat(1e5))))
    expect((await run(Effect.flip(sending))).message).toBe("the process exited with code 4")
  })

  it("that reads nothing holds up its writers, and never gets what they gave up on", async () => {
    const lines = await run(
      Effect.gen(function* () {
        const { send, incoming } = yield* ChildProcessTransport.make(process.execPath, [
          "-e",
          "process.stdin.pipe(process.stdout)"
        ]).open(defaultLimits)
        yield* send("x".repeat(4e6))
        const abandoned = yield* Effect.forkChild(send("abandoned"), { startImmediately: true })
        expect(abandoned.pollUnsafe()).toBeUndefined()
        abandoned.interruptUnsafe()
        yield* Effect.forkChild(send("next"))
        return yield* Stream.runCollect(Stream.take(incoming, 2))
      })
    )
    expect(lines[1]).toBe("next")
  })
})

describe.skipIf(process.platform === "win32")("a process tree", () => {
  it("reports the signal that ended it", async () => {
    expect((await failure(node("process.kill(process.pid, 'SIGKILL')"))).message).toBe(
      "the process was ended by SIGKILL"
    )
  })

  it("ends when the process closes its stdout and lives on", async () => {
    const transport = ChildProcessTransport.make("sh", ["-c", "exec >&-; read _"])
    expect((await failure(transport)).message).toBe("the process closed its stdout")
  })

  it("delivers every line and then the exit to a late reader, while a grandchild holds the pipes", async () => {
    const script = "sleep 100 & echo $! >&2; seq 20000; exit 5"
    let grandchild = ""
    const transport = ChildProcessTransport.make("sh", ["-c", script], { stderr: (text) => (grandchild = text.trim()) })
    const frames = await run(
      Effect.gen(function* () {
        const { incoming } = yield* transport.open(defaultLimits)
        yield* Effect.promise(() => vi.waitUntil(() => grandchild !== "" && !running(grandchild), 60_000))
        return yield* Stream.runCollect(Stream.catch(incoming, ({ message }) => Stream.succeed(message)))
      })
    )
    expect(frames.slice(19_999)).toEqual(["20000", "the process exited with code 5"])
  })

  it("is not signalled when it exits at the end of its stdin", async () => {
    let said = ""
    const code =
      "process.on('SIGTERM', () => console.error('term')); console.log(1); process.stdin.resume().on('end', () => console.error('end'))"
    await firstLine(node(code, { grace: "1 hour", stderr: (text) => (said += text) }))
    expect(said).toBe("end\n")
  })

  it("behind a wrapper gets SIGTERM and time to use it", async () => {
    let said = ""
    const code =
      "process.on('SIGTERM', () => setImmediate(() => { console.error('tidy'); process.exit() })); setTimeout(() => {}, 100000); console.log(1)"
    await firstLine(ChildProcessTransport.make("sh", [...wrapper.slice(0, 3), code], { stderr: (it) => (said += it) }))
    expect(said).toContain("tidy")
  })

  it("is gone when the scope has closed, even if it ignores stdin and SIGTERM behind a wrapper", async () => {
    expect(running(String(process.pid))).toBe(true)
    expect(running(await firstLine(ChildProcessTransport.make("sh", wrapper, { grace: 50 })))).toBe(false)
  })

  it.concurrent.for(["SIGINT", "SIGTERM", "SIGKILL", "process.exit"] as const)(
    "leaves no orphan when its parent ends by %s",
    async (how, { expect, onTestFinished }) => {
      const parent = spawn(process.execPath, [program("parent"), "sh", ...wrapper], { detached: true })
      onTestFinished(() => void parent.kill("SIGKILL"))
      const pid = String(await once(parent.stdout, "data")).trim()
      expect(running(pid)).toBe(true)
      // A terminal sends Ctrl-C to the whole foreground group.
      if (how === "process.exit") parent.stdin.end()
      else process.kill(-parent.pid!, how)
      expect(await once(parent, "exit")).toEqual(how === "process.exit" ? [0, null] : [null, how])
      await vi.waitUntil(() => !running(pid), 60_000)
    }
  )
})

describe("a server on this process's stdio", () => {
  const order = (params: object) => `${JSON.stringify({ params })}\n`
  const start = () => {
    const child = spawn(process.execPath, [program("far-end")])
    onTestFinished(() => void child.kill("SIGKILL"))
    return child
  }

  it("flushes a large answer before it exits, though its stdin stays open", async () => {
    const child = start()
    child.stdin.write(order({ pad: 5e6, last: true }))
    expect(JSON.parse(Buffer.concat(await child.stdout.toArray()).toString()).params.text).toHaveLength(5e6)
  })

  it("ends quietly when its stdout is closed", async () => {
    const child = start()
    child.stdout.destroy()
    child.stdin.write(order({}))
    const [stderr, [code]] = await Promise.all([child.stderr.toArray(), once(child, "exit")])
    expect([code, stderr.join("")]).toEqual([0, ""])
  })
})
