#!/usr/bin/env node
// A user who signs in as alice and consents, for $BROWSER. It goes around the proxy, whose log is then the CLI's alone.
// Usage: ISSUER_PORT=PORT BROWSER_LOG=FILE browser.mjs URL
import { appendFileSync } from "node:fs"
import { direct } from "./direct.mjs"

const { ISSUER_PORT: port, BROWSER_LOG: log } = process.env
const cookies = new Map()

const visit = async (url, form) => {
  if (url.hostname === "127.0.0.1") return (await fetch(url)).text()
  const cookie = [...cookies].map((pair) => pair.join("=")).join("; ")
  const { status, headers, body } = await direct(url, { port, form, headers: { cookie } })
  for (const line of headers["set-cookie"] ?? []) {
    const [, name, value] = /^([^=]+)=([^;]*)/.exec(line)
    if (value) cookies.set(name, value)
    else cookies.delete(name)
  }
  if (headers.location) return visit(new URL(headers.location, url))
  const [, action, prompt] = /<form [^>]*action="([^"]+)".*?name="prompt" value="(\w+)"/s.exec(body) ?? []
  if (!action) throw new Error(`${url.pathname} answered ${status} with no form.`)
  return visit(new URL(action, url), { prompt, login: "alice", password: "any" })
}

appendFileSync(log, `${process.argv[2]}\n`)
await visit(new URL(process.argv[2]))
