/** `--record`: what the real CLI saves, and what a replay of it does. */
import { spawnSync } from "node:child_process"
import { once } from "node:events"
import { existsSync, readdirSync, readFileSync, readlinkSync, statSync, writeFileSync } from "node:fs"
import { createServer, type IncomingMessage, type ServerResponse } from "node:http"
import { dirname, join } from "node:path"
import { text } from "node:stream/consumers"
import * as Effect from "effect/Effect"
import { Bridge, Client, type JsonObject, Mcp, Transport } from "mcp-negotiate"
import { ChildProcessTransport } from "mcp-negotiate/node"
import { Link, Transcript } from "mcp-negotiate/testkit"
import { afterEach, describe, expect, it, onTestFinished, vi } from "vitest"
import * as RecordFolder from "../../src/cli/RecordFolder.ts"
import * as Recording from "../../src/cli/Recording.ts"
import { scene } from "../oauth/Scene.ts"
import { listen, run as scoped } from "../transports/Web.ts"
import { bin, demoServer, fixture, json, listening, patient, run, scratchFile, start } from "./Bin.ts"

afterEach(() => vi.unstubAllEnvs())

const echo = { name: "echo", arguments: { text: "hello" } }
const callEcho = ["tools/call", "--params", JSON.stringify(echo)]
const careless = (...args: Array<string>) => fixture("careless-server", ...args)

const pathsIn = (folder: string) =>
  readdirSync(folder)
    .sort()
    .map((name) => join(folder, name))
const load = (path: string) => Effect.runSync(Transcript.parse(readFileSync(path, "utf8")))
const only = (folder: string) => {
  expect(pathsIn(folder)).toHaveLength(1)
  return load(pathsIn(folder)[0]!)
}

/** What a plain client gets, in the shape of `call --json`. */
const outcomeOf = (transport: Transport, method: string, params?: JsonObject, mode?: string) =>
  Client.make({ probeTimeout: "100 seconds", mode }).pipe(
    Effect.tap((client) => client.verdict),
    Effect.flatMap((client) => client.request(method, params)),
    Effect.match({
      onSuccess: (result) => ({ result }),
      onFailure: ({ _tag, message }) => ({ error: { tag: _tag, message } })
    }),
    Effect.provideService(Transport, transport)
  )

const replayed = (transcript: Transcript.Transcript, method: string, params?: JsonObject) =>
  scoped(outcomeOf(Transcript.replay(transcript), method, params))

/** Makes one call with and one without `--record`, which must end alike. */
const recorded = async (...args: Array<string>) => {
  const folder = scratchFile()
  const { result, error } = await json("call", "--record", folder, ...patient, ...args)
  const plain = await json("call", ...patient, ...args)
  expect({ result, error }).toEqual({ result: plain.result, error: plain.error })
  const transcript = only(folder)
  return { outcome: { result, error }, transcript, saved: Transcript.stringify(transcript) }
}

type Message = { id?: number; method?: string }

const serving = async (answer: (message: Message, request: IncomingMessage, response: ServerResponse) => unknown) => {
  const server = createServer(async (request, response) =>
    answer(JSON.parse((await text(request)) || "{}"), request, response)
  )
  return `http://127.0.0.1:${await listen(server)}/mcp`
}

const asJson = { "content-type": "application/json" }
const asEvents = { "content-type": "text/event-stream" }
const resultFor = (id: unknown, result: object) => JSON.stringify({ jsonrpc: "2.0", id, result })
const discovered = { resultType: "complete", supportedVersions: ["2026-07-28"], capabilities: {} }

/** A header command that prints another token each time. */
const minting = () => {
  const file = scratchFile()
  writeFileSync(file, `console.log(JSON.stringify({ "x-pass": "minted/" + process.hrtime.bigint() }))`)
  return ["--header-command", `"${process.execPath}" "${file}"`]
}

describe.each(["legacy", "modern"])("a %s server", (era) => {
  describe.each(["stdio", "HTTP"])("on %s", (kind) => {
    const target = async () => (kind === "stdio" ? demoServer(era) : [(await listening(era)).url])

    it("is probed again from its transcript, which only its owner can read", async () => {
      const folder = join(scratchFile(), "deeper")
      const { version, serverInfo } = await json("probe", "--record", folder, ...patient, ...(await target()))
      const client = Effect.provideService(Client.make(), Transport, Transcript.replay(only(folder)))
      expect(await scoped(Effect.flatMap(client, ({ discover }) => discover))).toMatchObject({
        era,
        version,
        serverInfo
      })
      expect([folder, ...pathsIn(folder)].map((path) => statSync(path).mode & 0o777)).toEqual([0o700, 0o600])
    })

    it("is called again from its transcript", async () => {
      const { outcome, transcript } = await recorded(...callEcho, ...(await target()))
      expect(outcome.result.content).toEqual([{ type: "text", text: "hello" }])
      expect(await replayed(transcript, "tools/call", echo)).toEqual(outcome)
    })

    it.each(["stdio", "--listen"])("is bridged again from the transcript of a bridge on %s", async (front) => {
      const [folder, mode] = [scratchFile(), era === "legacy" ? "modern" : "legacy"]
      const args = ["bridge", "--record", folder, ...patient, ...(await target())]
      const listener = front === "stdio" ? undefined : start("bridge", "--listen", "0", ...args.slice(1))
      const bridge = listener ? [await listener.says(/http:\S+\/mcp/)] : ["--", process.execPath, bin, ...args]
      const { result } = await json("call", ...callEcho, "--mode", mode, ...patient, ...bridge)
      listener?.child.kill()
      await listener?.ended
      const again = Effect.provideService(Bridge.make(), Transport, Transcript.replay(only(folder))).pipe(
        Effect.map((server) => (listener ? Link.http(server) : Link.stream(server))),
        Effect.flatMap((link) => outcomeOf(link, "tools/call", echo, mode))
      )
      expect(await scoped(again)).toEqual({ result })
    })
  })
})

describe("a failure replays as itself", () => {
  it("when a process exits in the middle of a call", async () => {
    const { outcome, transcript } = await recorded("crash", ...careless())
    expect(outcome.error.message).toContain("exited with code 3")
    expect(await replayed(transcript, "crash")).toEqual(outcome)
  })

  it("when a command does not start", async () => {
    const { outcome, transcript } = await recorded("ping", "--", "./no/such/server")
    expect(outcome.error.tag).toBe("ConnectionFailed")
    expect(await replayed(transcript, "ping")).toEqual(outcome)
  })

  it("when a reply breaks off", async () => {
    const url = await serving(({ id, method }, _, response) =>
      method === "server/discover"
        ? response.writeHead(200, asJson).end(resultFor(id, discovered))
        : response.writeHead(200, asEvents).write(`data: {"jsonrpc":`, () => response.socket?.end())
    )
    const { outcome, transcript } = await recorded("tools/list", url)
    expect(outcome.error.message).toContain("broke")
    expect(await replayed(transcript, "tools/list")).toEqual(outcome)
  })

  it("when a credential is refused", async () => {
    const url = await serving((_, { headers }, response) =>
      response.writeHead(401, { "www-authenticate": `Bearer error="${headers.authorization}"` }).end()
    )
    const { outcome, transcript, saved } = await recorded("ping", "-H", "Authorization: Bearer open-sesame", url)
    expect([outcome.error.tag, saved]).toEqual(["Unauthorized", expect.not.stringContaining("sesame")])
    const { error } = (await replayed(transcript, "ping")) as typeof outcome
    expect([error.tag, error.message.slice(0, 60)]).toEqual(["Unauthorized", outcome.error.message.slice(0, 60)])
  })
})

describe("HTTP+SSE", () => {
  /** It refuses the first token that it sees on a call, and knows no method but `ping`. */
  const server = () => {
    let stream: ServerResponse
    let refused: unknown
    return serving(({ id, method }, { method: verb, url, headers }, response) => {
      if (verb === "GET") {
        refused = undefined
        return (stream = response.writeHead(200, asEvents)).write("event: endpoint\ndata: /post?sessionId=quiet-id\n\n")
      }
      if (url === "/mcp") return response.writeHead(405).end()
      if (method === "break") return response.writeHead(500).end()
      const token = headers["x-pass"]
      if (method === "ping" && (refused ??= token) === token) {
        return response.writeHead(401, { "www-authenticate": "Bearer" }).end(`${String(token)} is no good at ${url}`)
      }
      response.writeHead(202).end()
      const result = { protocolVersion: "2024-11-05", capabilities: {}, serverInfo: { name: "old", version: "1" } }
      return id !== undefined && stream.write(`data: ${resultFor(id, result)}\n\n`)
    })
  }

  it("replays with its fallback and its renewal, and without its secrets", async () => {
    const { outcome, transcript, saved } = await recorded("ping", ...minting(), await server())
    expect(outcome.error).toBeUndefined()
    expect(saved).toContain("[hidden] is no good at /post?sessionId=[hidden]")
    expect(await replayed(transcript, "ping")).toEqual(outcome)
  })

  it("replays a message that could not be sent", async () => {
    const { outcome, transcript } = await recorded("break", await server())
    expect(outcome.error.message).toContain("500")
    expect(await replayed(transcript, "break")).toEqual(outcome)
  })
})

describe("a transcript holds no credential", () => {
  it("of OAuth, and replays past a renewal", async () => {
    const { auth, server, origin } = await scene()
    const [browser, folder] = [`${scratchFile()}.mjs`, scratchFile()]
    writeFileSync(browser, `#!${process.execPath}\nawait fetch(process.argv[2])`, { mode: 0o755 })
    vi.stubEnv("BROWSER", browser)
    vi.stubEnv("XDG_STATE_HOME", dirname(browser))
    server.needs = (method) => {
      if (method === "tools/list" && auth.forms.length === 1) auth.access.clear()
      return "read"
    }
    // The login finds the resource by the URL that answered, which a redirect has changed.
    const { result, error } = await json("call", "tools/list", "--login", "--record", folder, `${origin}/old`)
    expect([error, auth.forms.map(({ grant_type }) => grant_type)]).toEqual([
      undefined,
      ["authorization_code", "refresh_token"]
    ])
    const saved = Transcript.stringify(only(folder))
    expect(saved).toContain("[hidden] is no good")
    expect(saved).not.toContain("secret-")
    expect(await replayed(only(folder), "tools/list")).toEqual({ result })
  })

  it("that an HTTP server repeats in a result, escaped and in pieces", async () => {
    const url = await serving(async ({ id, method }, { headers, url }, response) => {
      if (method === "server/discover") {
        return response
          .writeHead(200, { ...asJson, "set-cookie": "sid=quiet-cookie; Path=/" })
          .end(resultFor(id, discovered))
      }
      const said = [headers.authorization, headers["x-own"], headers["x-pass"], headers.cookie, headers["x-stage"], url]
      response.writeHead(200, asEvents)
      const body = `data: ${resultFor(id, { resultType: "complete", said })}\n\n`
      for (const char of body.replaceAll("/", "\\/").replaceAll("+", "\\u002B"))
        await new Promise((sent) => response.write(char, sent))
      return response.end()
    })
    const folder = scratchFile()
    const headers = ["Authorization: Bearer quiet/to+ken", "X-Own: Quiet-own", "X-Stage: production"].flatMap(
      (line) => ["-H", line]
    )
    const target = `${url}/q1u2i3e4t5q1u2i3e4t5?k=quiet%2Fquery&v=2026-07-28`
    const { result } = await json("call", "tell", "--record", folder, ...headers, ...minting(), target)
    expect(result.said).toEqual(expect.arrayContaining(["Bearer quiet/to+ken", "sid=quiet-cookie"]))
    expect(await replayed(only(folder), "tell")).toMatchObject({
      result: {
        said: [
          "[hidden]",
          "[hidden]",
          "[hidden]",
          "sid=[hidden]",
          "production",
          "/mcp/[hidden]?k=[hidden]&v=2026-07-28"
        ]
      }
    })
  })

  it("that a process was given, and keeps its settings", async () => {
    const settings = {
      GIVEN_ROOT: "/srv/data/2026",
      GIVEN_STEP: "initialize",
      GIVEN_VERSION: "2025-11-25",
      GIVEN_AUTHOR: "Somebody"
    }
    const env = {
      ...settings,
      GIVEN_API_KEY: 'qui"et\\+é/key',
      GIVEN_PRIVATE_KEY: "quietline1\nquietline2",
      GIVEN_DATABASE: "postgres://app:quiet%40word@localhost/app",
      GIVEN_OTHER: "ghp_quiet1quiet2quiet3"
    }
    const [folder, [, command, ...args]] = [
      scratchFile(),
      careless("--token", "quiet-arg", "--api-key=quiet-too", "./some/path")
    ]
    const [inherited, ...own] = Object.entries(env).reverse()
    vi.stubEnv(...inherited!)
    const target = { command: command!, args, env: Object.fromEntries(own) }
    const transport = Recording.make(
      RecordFolder.make(folder),
      ChildProcessTransport.make(command!, args, target),
      target,
      "../a b\n/c"
    )
    expect(await scoped(Effect.flatMap(transport, (made) => outcomeOf(made, "tell")))).toMatchObject({
      result: { env }
    })
    expect(readdirSync(folder)).toEqual([expect.stringMatching(/^\d{8}T\d{9}Z-000001-[\da-f]{8}-_a_b_c\.json$/)])
    expect(Transcript.stringify(only(folder))).not.toContain("qui")
    expect(await replayed(only(folder), "tell")).toMatchObject({
      result: { env: settings, args: ["--token", "[hidden]", "--api-key=[hidden]", "./some/path"] }
    })
  })
})

describe("a bridge that listens", () => {
  const bridging = async (...target: Array<string>) => {
    const folder = scratchFile()
    const bridge = start("bridge", "--listen", "0", "--record", folder, ...patient, ...target)
    const url = await bridge.says(/http:\S+\/mcp/)
    const connect = async () => {
      const client = await Mcp.connect(url, { mode: "legacy" })
      onTestFinished(() => client.close())
      return client
    }
    return { ...bridge, folder, connect }
  }

  it("has a whole transcript for each session, with its restarts, while it runs and after SIGKILL", async () => {
    const { folder, connect, child } = await bridging(...careless())
    const [first, second] = [await connect(), await connect()]
    await expect(first.request("crash")).rejects.toThrow("exited with code 3")
    await Promise.all([first.request("tell"), second.request("tell")])
    const tables = () => pathsIn(folder).map((path) => Transcript.table(load(path)))
    const live = tables()
    expect(live).toEqual([
      expect.stringMatching(/crash[^]*code 3[^]*opens[^]*tell/),
      expect.not.stringContaining("crash")
    ])
    child.kill("SIGKILL")
    await once(child, "exit")
    expect(tables()).toEqual(live)
  })

  it("keeps each session's cookies apart", async () => {
    let cookies = 0
    const url = await serving(({ id, method }, { headers: { cookie } }, response) => {
      const result = method === "server/discover" ? discovered : { resultType: "complete", cookie }
      response
        .writeHead(200, { ...asJson, ...(!cookie && { "set-cookie": `n=${++cookies}` }) })
        .end(resultFor(id, result))
    })
    const { connect } = await bridging(url)
    const clients = [await connect(), await connect()]
    expect(await Promise.all(clients.map((client) => client.request("tell")))).toMatchObject([
      { cookie: "n=1" },
      { cookie: "n=2" }
    ])
  })

  it.runIf(existsSync("/proc/self/fd"))("closes the file of a session that has ended", async () => {
    const { folder, connect, child } = await bridging(...careless())
    const fds = `/proc/${child.pid}/fd`
    const held = () => readdirSync(fds).filter((fd) => readlinkSync(join(fds, fd)).startsWith(folder))
    const client = await connect()
    await vi.waitFor(() => expect(held()).toHaveLength(1), 100_000)
    await client.close()
    await vi.waitFor(() => expect(held()).toEqual([]), 100_000)
  })

  it("stops a transcript at its limit, warns once and serves on, and the transcript replays up to there", async () => {
    const { folder, connect, child, ended } = await bridging(...careless())
    const [client, params] = [await connect(), { length: 12 * 2 ** 20 }]
    for (let call = 0; call < 4; call++)
      expect((await client.request("large", params)).text).toHaveLength(params.length)
    child.kill()
    expect((await ended).stderr.match(/^warning: .*/gm)).toEqual([expect.stringContaining("at its limit of 32 MiB")])
    expect(statSync(pathsIn(folder)[0]!).size).toBeLessThan(32 * 2 ** 20)
    const again = await Mcp.connect(Transcript.replay(only(folder)))
    onTestFinished(() => again.close())
    for (let call = 0; call < 2; call++) expect((await again.request("large", params)).text).toHaveLength(params.length)
    await expect(again.request("large", params)).rejects.toThrow("the recording reached its size limit")
  })
})

describe("the folder", () => {
  it.for([["probe"], ["call", "ping"], ["bridge"]])("is refused by %s before the server starts", async (command) => {
    const [file, mark] = [scratchFile(), scratchFile()]
    writeFileSync(file, "")
    const server = ["--", process.execPath, "-e", "fs.writeFileSync(process.argv[1], '')", mark]
    const { code, stderr } = await run(...command, "--record", join(file, "below"), ...server)
    expect([code, stderr, existsSync(mark)]).toEqual([
      2,
      expect.stringMatching(/--record .*: not a directory\./),
      false
    ])
  })

  it.skipIf(process.platform === "win32")("fails no call when a write fails, and keeps what was whole", () => {
    const folder = scratchFile()
    const call = [bin, "call", "large", "--params", '{"length":100000}', "--record", folder, ...patient, ...careless()]
    const { status, stderr } = spawnSync("sh", ["-c", 'ulimit -f 16 && exec "$@"', "sh", process.execPath, ...call], {
      encoding: "utf8"
    })
    expect([status, stderr.match(/^warning: .*/gm)]).toEqual([
      0,
      [expect.stringContaining("stops early: file too large.")]
    ])
    expect(Transcript.table(only(folder))).toMatch(/client {2}large$/)
  })

  it("takes no more from one process than its bound, however many connections there are", () => {
    const [path, warnings] = [scratchFile(), [] as Array<string>]
    const folder = RecordFolder.make(path, { fileBytes: 2 ** 20, totalBytes: 50_000 })
    writeFileSync(join(path, "other"), "[]")
    for (let connection = 0; connection < 100; connection++) {
      const file = folder({ server: undefined, tail: "]", warn: (text) => warnings.push(text) })
      file.append(
        () => "[0",
        () => "["
      )
      file.append(
        () => `,"${"é".repeat(1000)}"`,
        () => ",1"
      )
      file.close()
    }
    const files = pathsIn(path).map((file) => JSON.parse(readFileSync(file, "utf8")))
    expect([files.length, files.at(-1), warnings]).toEqual([9, [], [expect.stringContaining("Recording has stopped")]])
  })
})
