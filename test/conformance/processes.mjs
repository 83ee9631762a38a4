// Starts the fixture server and the bridge, and ends them when the tests do.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { createInterface } from "node:readline"
import { after } from "node:test"

const running = new Set()

after(() => Promise.all([...running].map((child) => (child.kill(), once(child, "exit")))))
process.once("exit", () => running.forEach((child) => child.kill()))

/** Starts a script, and returns the first URL that it prints on the given stream. */
const start = (args, stream) =>
  new Promise((resolve, reject) => {
    const stdio = ["pipe", "inherit", "inherit"].with(stream === "stdout" ? 1 : 2, "pipe")
    const child = spawn(process.execPath, args, { cwd: import.meta.dirname, stdio })
    const lines = []
    running.add(child)
    child.once("exit", () => running.delete(child))
    child.once("close", () => reject(new Error(`${args.join(" ")} ended before it listened.\n${lines.join("\n")}`)))
    createInterface(child[stream]).on("line", (line) => {
      lines.push(line)
      const [, url] = /^(?:Listening on )?(http:\S+)$/.exec(line) ?? []
      if (url !== undefined) resolve(url)
    })
  })

/** Starts the fixture for an era, or for "dual", and returns its URL. */
export const fixture = (era) => start(["server.mjs", era], "stdout")

/** Starts the command's bridge in front of a URL, and returns its own. */
export const bridge = (url) => start(["../../packages/node/dist/bin.js", "bridge", "--listen", "0", url], "stderr")
