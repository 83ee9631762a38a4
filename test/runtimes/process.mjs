// For Bun and Deno. With a URL it is a client and prints its report. Without one it serves, and prints its port.
import process from "node:process"
import { exercise, serve } from "./scenario.mjs"

const [url] = process.argv.slice(2)
const address = { hostname: "127.0.0.1", port: 0 }

if (url !== undefined) console.log(JSON.stringify(await exercise(url)))
else if (globalThis.Bun) console.log(String(Bun.serve({ ...address, idleTimeout: 0, fetch: serve().fetch }).port))
else Deno.serve({ ...address, onListen: ({ port }) => console.log(String(port)) }, serve().fetch)
