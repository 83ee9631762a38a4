// Races this library against the official SDKs, side by side, and fails if a target is missed. Needs Node 24 and wrk.
// Usage: npm run bench [-- stdio http legacy start relay client bridge memory sessions]      ROUNDS and SECONDS_EACH tune it.
// RELEASE names a built checkout of an earlier release, whose client then races too.
import { availableParallelism, cpus } from "node:os"
import { join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import * as Host from "./Host.mjs"
import * as Loads from "./Loads.mjs"

const { asking, listening, overHttp, overStdio, race } = Loads
const path = (relative) => join(import.meta.dirname, relative)
const peer = (name, ...args) => [path(`../test/interop/peers/${name}.mjs`), ...args]
const cli = (...args) => [path("../packages/node/dist/bin.js"), ...args]
const program = (name, ...args) => [path(`programs/${name}.mjs`), ...args]
const listen = ["--listen", "127.0.0.1:{port}"]
const withIpc = ["ignore", "ignore", "inherit", "ipc"]

const number = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 3 : value < 1000 ? 1 : 0 })
const show = (title, figures) =>
  console.log(
    `\n${title}\n${Object.entries(figures)
      .map(([name, value]) => `  ${name.padEnd(28)}${number(value).padStart(10)}`)
      .join("\n")}`
  )

const judge = (what, value, met, target) => {
  if (!met) process.exitCode = 1
  console.log(`  ${met ? "met   " : "MISSED"} ${what}: ${number(value)} (${target})`)
}
const atLeast = (what, value, target) => judge(what, value, value >= target, `at least ${target}`)
const atMost = (what, value, target) => judge(what, value, value <= target, `at most ${target}`)

const [readmeName, demoName] = ["README's server (Promise)", "demo-server (Effect)"]

const servers = async (title, entries) => {
  const { demo, readme, floor, ...peers } = await race(entries)
  show(`${title}, calls a second`, { [readmeName]: readme, [demoName]: demo, "floor (no protocol)": floor, ...peers })
  return { demo, readme, floor, peers, fastest: Math.max(...Object.values(peers)) }
}

const feels = {
  start: "start to the first answer, ms",
  memory: "resident memory, MB",
  small: "one small call, ms",
  large: "one call of 1 MB, ms",
  list: "a list of 200 tools, ms"
}

const httpServers = (era) => ({
  readme: () => overHttp(program("readme", "{port}"), era),
  demo: () => overHttp(cli("demo-server", ...listen), era),
  // The floor knows no handshake, and the load is the same but for its headers.
  floor: () => overHttp(program("floor", "http", "{port}"), "modern"),
  "SDK 2.6": () => overHttp(peer("sdk-v2", "dual", "http", "{port}"), era),
  "Effect McpServer": () => overHttp(peer("effect-ai", "http", "{port}"), era)
})

const clients = async (title, figure, target) => {
  const client = (library) => () =>
    asking(Loads.start([path("rivals/client.mjs"), library, figure, ...target], withIpc))
  const release = process.env.RELEASE && figure === "calls" ? { release: client("release") } : {}
  const figures = await race({ ours: client("ours"), ...release, "SDK 2.6": client("official") })
  show(title, figures)
  if (figures.release) atLeast("times the release", figures.ours / figures.release, 0.9)
  return figures.ours / figures["SDK 2.6"]
}

const weighed = async (limits) => {
  const server = await listening(["--expose-gc", ...program("weighed", "{port}", JSON.stringify(limits))], withIpc)
  return { ...server, heap: asking(server).measure }
}

const sections = {
  stdio: async () => {
    const { demo, readme, floor, peers, fastest } = await servers("stdio", {
      readme: () => overStdio(program("readme")),
      demo: () => overStdio(cli("demo-server")),
      floor: () => overStdio(program("floor", "stdio")),
      "SDK 2.6": () => overStdio(peer("sdk-v2", "dual", "stdio")),
      "SDK 1.32": () => overStdio(peer("sdk-v1", "1.32", "stdio")),
      "Effect McpServer": () => overStdio(peer("effect-ai", "stdio"))
    })
    atLeast("README's server, times the fastest peer", readme / fastest, 2)
    atLeast("demo-server, times SDK 2.6", demo / peers["SDK 2.6"], 3)
    atLeast("demo-server, times SDK 1.32", demo / peers["SDK 1.32"], 1.25)
    atLeast("demo-server, share of the floor", demo / floor, 0.7)
  },

  http: async () => {
    const { demo, readme, floor, fastest } = await servers("HTTP, modern", httpServers("modern"))
    atLeast("README's server, share of the floor", readme / floor, 0.8)
    atLeast("demo-server, times the faster peer", demo / fastest, 5)
  },

  legacy: async () => {
    const { demo, fastest } = await servers("HTTP, legacy", {
      ...httpServers("legacy"),
      "SDK 1.32": () => overHttp(peer("sdk-v1", "1.32", "http", "{port}"), "legacy")
    })
    atLeast("demo-server, times the fastest peer", demo / fastest, 3)
  },

  start: async () => {
    const figures = await Host.compare(Host.echoing, {
      [readmeName]: program("readme"),
      [demoName]: cli("demo-server"),
      "SDK 2.6": peer("sdk-v2", "dual", "stdio"),
      "SDK 1.32": peer("sdk-v1", "1.32", "stdio")
    })
    for (const [figure, row] of Object.entries(figures)) show(`A server on stdio: ${feels[figure]}`, row)
    const { start, memory } = figures
    atMost("README's server, of SDK 2.6's time to start", start[readmeName] / start["SDK 2.6"], 1)
    atMost("demo-server, of SDK 1.32's time to start", start[demoName] / start["SDK 1.32"], 1)
    atMost("demo-server, of SDK 1.32's memory", memory[demoName] / memory["SDK 1.32"], 1)
  },

  relay: async () => {
    const before = (server) => ({
      bridge: cli("bridge", "--", process.execPath, ...server),
      pipe: program("pipe", process.execPath, ...server)
    })
    const calls = await Host.compare(Host.echoing, before(peer("sdk-v1", "1.32", "stdio")))
    for (const [figure, row] of Object.entries(calls)) {
      show(`In front of SDK 1.32 on stdio: ${feels[figure]}`, row)
      atMost("times the pipe", row.bridge / row.pipe, 1.5)
    }
    const { list } = await Host.compare(Host.listing, { ...before(program("catalogue")), direct: program("catalogue") })
    show(`In front of SDK 1.32 on stdio: ${feels.list}`, list)
    console.log(`         ${number(list.bridge / list.direct)} times as long as directly`)
  },

  client: async () => {
    const server = await listening(cli("demo-server", ...listen))
    atLeast("times SDK 2.6", await clients("Client on stdio, calls a second", "calls", cli("demo-server")), 1.5)
    atLeast("times SDK 2.6", await clients("Client on HTTP, calls a second", "calls", [server.url]), 1.5)
    await server.stop()
    const starting = (title, figure, era) => clients(`${title}, milliseconds`, figure, cli("demo-server", "--era", era))
    for (const era of ["dual", "legacy"]) {
      atMost(
        "of SDK 2.6's time",
        await starting(`Connecting to a ${era} stdio server, to the first answer`, "answer", era),
        0.7
      )
    }
    // The official client probes one copy of the server and then starts another. If the server is modern, its
    // `connect` returns before that copy is running, so this figure leaves out a wait that its first call then has.
    const returned = await starting("Connecting to a dual stdio server, until connect returns", "connect", "dual")
    console.log(`         ${number(returned)} of SDK 2.6's time`)
  },

  bridge: async () => {
    const upstream = ["--", process.execPath, ...peer("sdk-v1", "1.32", "stdio")]
    const proxy = [path("rivals/node_modules/.bin/mcp-proxy"), "--host", "127.0.0.1", "--port", "{port}", ...upstream]
    for (const era of ["modern", "legacy"]) {
      const figures = await race({
        bridge: () => overHttp(cli("bridge", ...listen, ...upstream), era),
        "mcp-proxy": () => overHttp(proxy, era)
      })
      show(`A ${era} HTTP client to SDK 1.32 on stdio, calls a second`, figures)
      atLeast("times mcp-proxy", figures.bridge / figures["mcp-proxy"], 2)
    }
  },

  memory: async () => {
    const sessionIdleMs = 3000
    const busy = await weighed({ sessionIdleMs })
    const load = async (requests, sessions) => {
      let count = 0
      for (let turn = 0; count < requests; turn++) {
        count += (await Loads.hammer(busy.url, turn % 2 === 0 ? undefined : await Loads.openSession(busy.url))).count
      }
      // In lots that fit under the session limit, each left to expire.
      for (let opened = 0; opened < sessions; opened += 5000) {
        await Loads.openSessions(busy.url, 5000)
        await sleep(sessionIdleMs)
      }
      await sleep(sessionIdleMs)
      return (await busy.heap()) / 1e6
    }
    const [warm, after] = [await load(100_000, 5000), await load(1_000_000, 100_000)]
    await busy.stop()
    show("Heap after expiry, MB", { "warmed up": warm, "after 1M calls, 100k sessions": after })
    atMost("MB of growth", after - warm, 1)

    const idle = await weighed({})
    const empty = await idle.heap()
    await Loads.openSessions(idle.url, 10_000)
    const each = ((await idle.heap()) - empty) / 10_000
    await idle.stop()
    atMost("bytes for each idle session", Math.round(each), 4000)
  },

  // Two processes of one program can differ by more than the 10% that is allowed here, so they swap roles halfway.
  sessions: async () => {
    const pair = await Promise.all([0, 1].map(() => overHttp(cli("demo-server", ...listen), "legacy")))
    for (const { url } of pair) await Loads.openSessions(url, 9)
    let product = 1
    for (const [few, many] of [pair, pair.toReversed()]) {
      const idle = await Loads.openSessions(many.url, 9990)
      const entries = { 10: () => ({ measure: few.measure }), "10,000": () => ({ measure: many.measure }) }
      const rates = await race(entries, 3 * Loads.rounds)
      await Loads.endSessions(many.url, idle)
      show("HTTP, legacy, calls a second by the number of sessions", rates)
      product *= rates["10,000"] / rates[10]
    }
    await Promise.all(pair.map(({ stop }) => stop()))
    atLeast("of the rate with 10, as a geometric mean", Math.sqrt(product), 0.9)
  }
}

const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(sections)
const unknown = chosen.find((name) => !Object.hasOwn(sections, name))
if (unknown !== undefined) {
  console.error(`No section ${unknown}. There are: ${Object.keys(sections).join(", ")}.`)
  process.exit(2)
}
console.log(`Node ${process.versions.node}, ${availableParallelism()} cores of ${cpus()[0].model}`)
console.log(`${Loads.inFlight} in flight; medians of ${Loads.rounds} interleaved rounds of ${Loads.seconds} s`)
for (const name of chosen) await sections[name]()
