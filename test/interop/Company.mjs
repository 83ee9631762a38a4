// A company's network on loopback: a server and its issuer under https names that only a proxy with a password reaches.
import { execFileSync, spawn } from "node:child_process"
import { randomUUID } from "node:crypto"
import { once } from "node:events"
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import * as Http from "node:http"
import * as Https from "node:https"
import { connect } from "node:net"
import { tmpdir } from "node:os"
import { delimiter, dirname, join } from "node:path"
import { pipeline } from "node:stream"
import { freePort } from "../FreePort.mjs"
import { direct } from "./peers/direct.mjs"
import { guarded } from "./peers/guarded.mjs"
import { issuer } from "./peers/issuer.mjs"
import { listening } from "./Servers.mjs"

export const url = "https://mcp.company.test/mcp"
export const issuerUrl = "https://login.company.test"

/** Writes ca.pem, and returns the key and certificate that it signed. */
const certify = (cwd) => {
  const make = (name, ...rest) => {
    const words = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=${name}`.split(" ")
    execFileSync("openssl", [...words, "-keyout", `${name}.key`, "-out", `${name}.pem`, ...rest], {
      cwd,
      stdio: "pipe"
    })
  }
  make("ca")
  const extensions = ["subjectAltName=DNS:*.company.test", "basicConstraints=CA:FALSE"]
  make("site", "-CA", "ca.pem", "-CAkey", "ca.key", ...extensions.flatMap((one) => ["-addext", one]))
  return { key: readFileSync(join(cwd, "site.key")), cert: readFileSync(join(cwd, "site.pem")) }
}

const listen = async (t, server) => {
  await once(server.listen(0, "127.0.0.1"), "listening")
  t.after(() => server.close().closeAllConnections())
  return server.address().port
}

/** It stands in for DNS: tinyproxy hands it every tunnel, and it knows the loopback port of each name. */
const switchboard = (ports) =>
  Http.createServer((_request, response) => response.writeHead(502).end()).on("connect", (request, socket) => {
    const port = ports.get(request.url)
    if (port === undefined) return socket.end("HTTP/1.1 502 Bad Gateway\r\n\r\n")
    socket.write("HTTP/1.1 200 OK\r\n\r\n")
    pipeline(socket, connect(port, "127.0.0.1"), socket, () => {})
  })

const tinyproxy = async (t, folder, upstream) => {
  const [port, password] = [await freePort(), randomUUID()]
  const [settings, log] = [join(folder, "tinyproxy.conf"), join(folder, "tinyproxy.log")]
  writeFileSync(
    settings,
    `Listen 127.0.0.1
    Port ${port}
    Timeout 600
    BasicAuth staff ${password}
    Upstream http 127.0.0.1:${upstream}
    LogFile "${log}"
    LogLevel Connect\n`
  )
  const env = { PATH: `${process.env.PATH}${delimiter}/usr/sbin` }
  const child = spawn("tinyproxy", ["-d", "-c", settings], { env, stdio: ["ignore", "ignore", "inherit"] })
  await once(child, "spawn")
  const exited = once(child, "exit")
  t.after(() => (child.kill("SIGKILL"), exited))
  await listening(t, port, child, () => "tinyproxy exited.")
  return {
    password,
    origin: `http://127.0.0.1:${port}`,
    url: (given) => `http://staff:${given}@127.0.0.1:${port}`,
    /** What its log says that it was asked for, once each. */
    requests: () => new Set(readFileSync(log, "utf8").match(/(?<=Request \(.*\): )\S+ \S+/g))
  }
}

/** Starts everything until the test `t` ends. `env` is the whole environment of a user there. */
export const company = async (t, options) => {
  const folder = mkdtempSync(join(tmpdir(), "company-"))
  const [site, caFile, browserLog] = [certify(folder), join(folder, "ca.pem"), join(folder, "browser.log")]
  const ca = readFileSync(caFile)
  writeFileSync(browserLog, "")

  const provider = issuer(issuerUrl, url, options)
  const port = await listen(t, Https.createServer(site, provider.listener))
  const introspect = async (token) => {
    const { client_id, client_secret } = provider.inspector
    const headers = { authorization: `Basic ${btoa(`${client_id}:${encodeURIComponent(client_secret)}`)}` }
    const { status, body } = await direct(`${issuerUrl}/token/introspection`, { port, ca, headers, form: { token } })
    if (status !== 200) throw new Error(`Introspection failed: ${body}`)
    return JSON.parse(body)
  }
  const server = guarded(url, issuerUrl, introspect)
  const ports = new Map([
    [`${new URL(issuerUrl).host}:443`, port],
    [`${new URL(url).host}:443`, await listen(t, Https.createServer(site, server.listener))]
  ])
  const proxy = await tinyproxy(t, folder, await listen(t, switchboard(ports)))
  t.after(() => rmSync(folder, { recursive: true, force: true, maxRetries: 3 }))

  const env = {
    PATH: `${dirname(process.execPath)}${delimiter}${process.env.PATH}`,
    HOME: folder,
    XDG_STATE_HOME: join(folder, "state"),
    HTTPS_PROXY: proxy.url(proxy.password),
    NODE_EXTRA_CA_CERTS: caFile,
    NODE_OPTIONS: `--import=${import.meta.resolve("./peers/no-dns.mjs")}`,
    BROWSER: join(import.meta.dirname, "peers/browser.mjs"),
    BROWSER_LOG: browserLog,
    ISSUER_PORT: String(port)
  }
  /** The query of each URL that the browser was opened at. */
  const opened = () => (readFileSync(browserLog, "utf8").match(/.+/g) ?? []).map((line) => new URL(line).searchParams)
  return { env, provider, server, proxy, introspect, opened }
}
