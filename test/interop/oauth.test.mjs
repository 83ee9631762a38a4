// A legacy host on stdio reaches a modern-only server through the bridge, with oidc-provider and tinyproxy between.
import assert from "node:assert/strict"
import { execFile } from "node:child_process"
import { text } from "node:stream/consumers"
import { test } from "node:test"
import { setTimeout as sleep } from "node:timers/promises"
import { Client } from "sdk-1.32/client/index.js"
import { StdioClientTransport } from "sdk-1.32/client/stdio.js"
import { bin } from "./Cli.mjs"
import { company, issuerUrl, url } from "./Company.mjs"

const [toServer, toIssuer] = [url, issuerUrl].map((one) => `CONNECT ${new URL(one).host}:443`)

const assertNoSecret = ({ provider, proxy }, output) => {
  const secrets = [...provider.secrets, proxy.password, btoa(`staff:${proxy.password}`)]
  assert.deepEqual(
    secrets.filter((secret) => output.includes(secret)),
    []
  )
}

/** A connected host. `close` checks all that its bridge wrote. */
const host = async (t, site, options = ["--login"]) => {
  const args = [bin, "bridge", ...options, url]
  const transport = new StdioClientTransport({ command: process.execPath, args, env: site.env, stderr: "pipe" })
  const [stderr, messages, faults] = [text(transport.stderr), [], []]
  Object.assign(transport, { onmessage: (one) => messages.push(one), onerror: (fault) => faults.push(fault) })
  const client = new Client({ name: "interop", version: "1" })
  t.after(() => client.close())
  await client.connect(transport).catch(async (cause) => assert.fail(`${cause}\n${await stderr}`))
  return {
    version: messages[0].result.protocolVersion,
    call: async (name, text) => (await client.callTool({ name, arguments: { text } })).content[0].text,
    close: async () => {
      await client.close()
      const output = JSON.stringify(messages) + (await stderr)
      assert.deepEqual(faults, [])
      assertNoSecret(site, output)
    }
  }
}

const run = async (site, args, env) => {
  const [code, output] = await new Promise((resolve) => {
    const options = { env: { ...site.env, ...env }, timeout: 100_000 }
    execFile(process.execPath, [bin, ...args], options, (failure, stdout, stderr) =>
      resolve([failure ? failure.code : 0, stdout + stderr])
    )
  })
  assertNoSecret(site, output)
  return { code, output }
}

const succeed = async (...words) => {
  const { code, output } = await run(...words)
  assert.equal(code, 0, output)
}

void test("a legacy host logs in through the proxy, and works on after each token that the server refuses", async (t) => {
  const site = await company(t)
  const { provider, server, proxy } = site
  const bridge = await host(t, site)
  assert.equal(bridge.version, "2025-11-25")
  assert.equal(await bridge.call("read", "first"), "first for alice")
  // The second refresh works only with the refresh token that the first one brought.
  for (const word of ["second", "third"]) {
    await provider.expire()
    assert.equal(await bridge.call("read", word), `${word} for alice`)
  }
  await bridge.close()

  assert.deepEqual(server.runs, ["first", "second", "third"])
  assert.deepEqual(new Set(server.refused), new Set(provider.tokens.slice(0, 2).map(({ access }) => access)))
  assert.deepEqual(provider.grants, ["authorization_code", "refresh_token", "refresh_token"])
  assert.equal(new Set(provider.tokens.map(({ refresh }) => refresh)).size, 3)
  assert.deepEqual([site.opened().length, provider.registrations, provider.errors], [1, 1, []])
  assert.deepEqual(proxy.requests(), new Set([toServer, toIssuer]))
})

void test("a token that runs out by the clock is refreshed with no second login", async (t) => {
  const site = await company(t, { firstTokenSeconds: 2 })
  const { provider, server } = site
  const bridge = await host(t, site)
  assert.equal(await bridge.call("read", "before"), "before for alice")
  while ((await site.introspect(provider.tokens[0].access)).active) await sleep(100, undefined, { signal: t.signal })
  assert.equal(await bridge.call("read", "after"), "after for alice")
  await bridge.close()

  assert.deepEqual(server.runs, ["before", "after"])
  assert.deepEqual(provider.grants, ["authorization_code", "refresh_token"])
  assert.deepEqual([site.opened().length, provider.errors], [1, []])
})

void test("a tool that needs another scope brings one more consent, which keeps the earlier scope", async (t) => {
  const site = await company(t)
  const { provider, server } = site
  const bridge = await host(t, site)
  assert.equal(await bridge.call("write", "wider"), "wider for alice")
  await provider.expire()
  assert.equal(await bridge.call("write", "refreshed"), "refreshed for alice")
  assert.equal(await bridge.call("read", "still"), "still for alice")
  await bridge.close()

  assert.deepEqual(server.runs, ["wider", "refreshed", "still"])
  assert.deepEqual(
    site.opened().map((query) => new Set(query.get("scope").split(" "))),
    [new Set(["read", "offline_access"]), new Set(["read", "write", "offline_access"])]
  )
  assert.deepEqual(provider.grants, ["authorization_code", "authorization_code", "refresh_token"])
  assert.deepEqual(provider.errors, [])
})

void test("four bridges that start at once share one login and one refresh", async (t) => {
  const site = await company(t)
  const { provider, server } = site
  const words = ["a", "b", "c", "d"]
  const bridges = await Promise.all(words.map(() => host(t, site)))
  await provider.expire()
  assert.deepEqual(
    await Promise.all(bridges.map((bridge, index) => bridge.call("read", words[index]))),
    words.map((word) => `${word} for alice`)
  )
  await Promise.all(bridges.map((bridge) => bridge.close()))

  assert.deepEqual(
    server.runs.toSorted((one, other) => one.localeCompare(other)),
    words
  )
  assert.deepEqual(provider.grants, ["authorization_code", "refresh_token"])
  assert.deepEqual([site.opened().length, provider.registrations, provider.errors], [1, 1, []])
})

void test("after login --client-credentials, a plain bridge renews by the same grant, with no browser", async (t) => {
  const site = await company(t)
  const { provider, server } = site
  await succeed(site, ["login", "--client-credentials", "--client-id", provider.robot.client_id, url], {
    MCP_NEGOTIATE_CLIENT_SECRET: provider.robot.client_secret
  })
  const bridge = await host(t, site, [])
  assert.equal(await bridge.call("read", "before"), "before for robot")
  await provider.expire()
  assert.equal(await bridge.call("read", "after"), "after for robot")
  await bridge.close()

  assert.deepEqual(server.runs, ["before", "after"])
  assert.deepEqual(provider.grants, ["client_credentials", "client_credentials"])
  assert.deepEqual([site.opened().length, provider.registrations, provider.errors], [0, 0, []])
})

void test("logout voids both tokens at the provider, and a bridge that still runs then asks for a login", async (t) => {
  const site = await company(t)
  await succeed(site, ["login", url])
  const { access, refresh } = site.provider.tokens[0]
  const active = () => Promise.all([access, refresh].map(async (token) => (await site.introspect(token)).active))
  const bridge = await host(t, site, [])
  assert.deepEqual(await active(), [true, true])

  await succeed(site, ["logout", url])
  assert.deepEqual(await active(), [false, false])
  await assert.rejects(bridge.call("read", "late"), ({ message }) => message.includes(`mcp-negotiate login ${url}`))
  await bridge.close()
  assert.deepEqual([site.server.runs, site.opened().length, site.provider.errors], [[], 1, []])
})

for (const command of [["probe", "--login"], ["login"]]) {
  void test(`${command.join(" ")} names a proxy that refuses the password, and opens no browser`, async (t) => {
    const site = await company(t)
    const { code, output } = await run(site, [...command, url], { HTTPS_PROXY: site.proxy.url("not-the-one") })
    assert.ok(code > 0, output)
    assert.ok(output.includes(`the proxy ${site.proxy.origin} in HTTPS_PROXY refused the user and password`), output)
    assert.doesNotMatch(output, /not-the-one/)
    assert.deepEqual([site.proxy.requests(), site.opened().length], [new Set([toServer]), 0])
  })
}
