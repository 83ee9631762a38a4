import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { OAuth } from "mcp-negotiate/node"
import { describe, expect, test } from "vitest"
import * as Login from "../../src/oauth/Login.ts"
import { authority, failure, scene } from "./Scene.ts"

const refreshes = ({ forms }) => forms.filter(({ grant_type }) => grant_type === "refresh_token").length
const fileIn = (folder) => join(folder, readdirSync(folder)[0])
const edit = (folder, change) => {
  const stored = JSON.parse(readFileSync(fileIn(folder), "utf8"))
  change(stored)
  writeFileSync(fileIn(folder), JSON.stringify(stored))
}

test("a token is for one URL", async () => {
  const { origin, server, login, connect } = await scene()
  await login()
  server.seen.length = 0
  for (const path of ["/mcp?tenant=b", "/mcp/other", "/other"])
    expect((await failure(connect({}, origin + path)))._tag).toBe("Unauthorized")
  expect(server.seen.filter(({ headers }) => headers.authorization)).toEqual([])
})

test.for([{ Authorization: "Bearer mine" }, async () => ({ Authorization: "Bearer mine" })])(
  "an Authorization header of the user's own wins, and starts no login",
  async (headers) => {
    const { auth, server, browsing, login, connect } = await scene()
    await login()
    server.seen.length = 0
    expect((await failure(connect({ headers, login: browsing })))._tag).toBe("Unauthorized")
    expect([new Set(server.seen.map((seen) => seen.headers.authorization)), auth.asked.length]).toEqual([
      new Set(["Bearer mine"]),
      1
    ])
  }
)

test("a header of the user's own is struck from a refusal that repeats it", async () => {
  const { connect } = await scene()
  expect((await failure(connect({ headers: { Authorization: "Bearer my-own-key" } }))).challenge).toContain(
    "Bearer [hidden] is"
  )
})

test("other headers of a function go beside the token", async () => {
  const { server, login, connect } = await scene()
  await login()
  await connect({ headers: async () => ({ "x-key": "gate" }) })
  expect(server.seen.at(-1).headers).toMatchObject({
    "x-key": "gate",
    authorization: expect.stringMatching(/^Bearer secret-/)
  })
})

describe("a refresh", () => {
  test("is made once for many transports and their many calls, each of which runs once", async () => {
    const { auth, server, login, connect } = await scene()
    await login()
    const clients = await Promise.all([connect(), connect(), connect(), connect()])
    auth.access.clear()
    await Promise.all([...clients, ...clients].map((client) => client.request("tools/call", {})))
    expect([refreshes(auth), server.ran.filter((method) => method === "tools/call").length]).toEqual([1, 8])
  })

  test("follows when another process's newer token has been refused too", async () => {
    const { auth, login, connect } = await scene()
    await login()
    const client = await connect()
    auth.access.clear()
    await connect()
    auth.access.clear()
    await client.request("tools/call", {})
    expect(refreshes(auth)).toBe(2)
  })

  test("comes before the first request if the token is known to have expired", async () => {
    const { auth, server, folder, login, connect } = await scene()
    await login()
    edit(folder, (stored) => (stored.login.tokens.expires = 1))
    server.seen.length = 0
    await connect()
    expect([refreshes(auth), server.seen.length]).toEqual([1, 1])
  })

  test("that fails before the first request leaves the token to be tried", async () => {
    const { auth, folder, login, connect } = await scene()
    await login()
    edit(folder, (stored) => (stored.login.tokens.expires = 1))
    auth.bend["/token"] = () => [503]
    expect(await (await connect()).verdict()).toMatchObject({ era: "modern" })
  })

  test("that is refused in other words than OAuth's leads to a login", async () => {
    const { auth, browsing, login, connect } = await scene()
    await login()
    auth.access.clear()
    auth.bend["/token"] = (_, form) => form.refresh_token && [401, { message: "Expired" }]
    await connect({ login: browsing })
    expect(auth.asked).toHaveLength(2)
  })

  test("that brings no refresh token keeps the old one", async () => {
    const { auth, folder, login, connect } = await scene()
    await login()
    const [old] = auth.refresh.keys()
    auth.bend["/token"] = (usual) => [200, { ...usual()[1], refresh_token: undefined }]
    auth.access.clear()
    await connect()
    expect(readFileSync(fileIn(folder), "utf8")).toContain(old)
  })

  test.for([[503], [400, { error: "temporarily_unavailable" }], [200, "a page"]])(
    "that meets %j loses nothing, and opens no browser",
    async (reply) => {
      const { auth, browsing, login, connect } = await scene()
      await login()
      auth.access.clear()
      auth.bend["/token"] = () => reply
      expect(await failure(connect({ login: browsing }))).toMatchObject({
        _tag: "Unauthorized",
        message: expect.stringContaining("the refresh")
      })
      delete auth.bend["/token"]
      await connect()
      expect(auth.asked).toHaveLength(1)
    }
  )

  test("that is refused is not tried again, and the error holds no token", async () => {
    const { auth, login, connect } = await scene()
    await login()
    auth.access.clear()
    auth.refresh.clear()
    const error = await failure(connect())
    expect(error.message).toContain("invalid_grant")
    expect(auth.secrets.filter((secret) => (error.message + JSON.stringify(error)).includes(secret))).toEqual([])
    await failure(connect())
    expect(refreshes(auth)).toBe(1)
  })

  test("is stored even if its client closes meanwhile", async () => {
    const { auth, login, connect } = await scene()
    await login()
    const client = await connect()
    auth.access.clear()
    let closing: Promise<void> | undefined
    auth.bend["/token"] = () => void (closing ??= client.close())
    await failure(client.request("tools/call", {}))
    await closing
    await connect()
    expect(refreshes(auth)).toBe(1)
  })

  test("of client credentials runs the grant again", async () => {
    const { auth, login, connect } = await scene()
    await login({ clientCredentials: true, clientId: "robot", clientSecret: "sesame" })
    auth.access.clear()
    await connect()
    const form = { grant_type: "client_credentials", scope: "read", authorization: `Basic ${btoa("robot:sesame")}` }
    expect([auth.forms, auth.asked]).toMatchObject([[form, form], []])
  })
})

describe("a transport that may log in", () => {
  test("opens one browser for many that start at once", async () => {
    const { auth, browsing, connect } = await scene()
    await Promise.all(Array.from({ length: 5 }, () => connect({ login: browsing })))
    expect(auth.asked).toHaveLength(1)
  })

  test("steps up with the earlier scopes, and keeps them when it must log in again", async () => {
    const { auth, server, browsing, connect } = await scene()
    server.needs = (method) => (method === "tools/call" ? "write" : "read")
    const client = await connect({ login: browsing })
    await client.request("tools/call", {})
    auth.access.clear()
    auth.refresh.clear()
    await client.request("tools/list")
    expect(auth.asked.map(({ scope }) => scope)).toEqual(["read", "read write", "read write"])
  })

  test("steps up as the same client, if its registration allows the scope", async () => {
    const { auth, server, browsing, connect } = await scene()
    auth.bend["/register"] = (usual) => [201, { ...usual()[1], scope: undefined }]
    server.needs = (method) => (method === "tools/call" ? "write" : "read")
    await (await connect({ login: browsing })).request("tools/call", {})
    expect(auth.asked.map(({ client_id }) => client_id)).toEqual(["client-1", "client-1"])
  })

  test("does not ask twice for a scope that is not granted", async () => {
    const { auth, server, browsing, connect } = await scene()
    auth.bend["/authorize"] = (usual, query) => ((query.scope = "read"), usual())
    server.needs = (method) => (method === "tools/call" ? "write" : "read")
    const client = await connect({ login: browsing })
    for (let round = 0; round < 3; round++) expect((await failure(client.request("tools/call", {}))).status).toBe(403)
    expect(auth.asked).toHaveLength(2)
  })

  test("does not ask again when the server takes no token at all", async () => {
    const { auth, browsing, connect } = await scene()
    auth.bend["/token"] = () => [200, { token_type: "Bearer", access_token: "never-valid" }]
    expect((await failure(connect({ login: browsing })))._tag).toBe("Unauthorized")
    expect(auth.asked).toHaveLength(1)
  })

  test("does not ask again for each call of a method that no token opens", async () => {
    const { auth, server, browsing, connect } = await scene()
    auth.bend["/token"] = (usual) => [200, { ...usual()[1], refresh_token: undefined }]
    const client = await connect({ login: browsing })
    server.shut = "tools/call"
    for (let round = 0; round < 3; round++) {
      await client.request("tools/list")
      await failure(client.request("tools/call", {}))
    }
    expect(auth.asked).toHaveLength(2)
  })

  test("acts as the client that it names, and not as whoever logged in last", async () => {
    const { auth, login, connect } = await scene()
    await login()
    await connect({ login: { clientCredentials: true, clientId: "robot", clientSecret: "sesame" } })
    expect(auth.forms.at(-1).grant_type).toBe("client_credentials")
  })

  test("registers anew when the server moves to another authorization server, and refreshes at neither", async () => {
    const [{ auth, server, browsing, connect }, other] = [await scene(), await authority()]
    const client = await connect({ login: browsing })
    server.auth = other
    await client.request("tools/list")
    expect([refreshes(auth), refreshes(other), other.registered.length]).toEqual([0, 0, 1])
  })
})

test("a client that was refused takes up a login made since", async () => {
  const { server, login, connect } = await scene()
  server.needs = (method) => (method === "tools/call" ? "read" : undefined)
  const client = await connect()
  await failure(client.request("tools/call", {}))
  await login()
  expect(await client.request("tools/call", {})).toMatchObject({ resultType: "complete" })
})

describe("the store", () => {
  test("holds one file for its owner alone, which a logout deletes before it revokes the token", async () => {
    const { auth, url, folder, store, login } = await scene()
    await login()
    expect([readdirSync(folder).length, statSync(folder).mode & 0o777, statSync(fileIn(folder)).mode & 0o777]).toEqual([
      1, 0o700, 0o600
    ])
    const logout = () => Effect.runPromise(OAuth.logout(url, { store }))
    expect([await logout(), await logout(), readdirSync(folder)]).toEqual([true, false, []])
    expect(auth.revoked).toEqual([...auth.refresh.keys()])
  })

  test("that cannot be written is named before the browser opens", async () => {
    const { auth, folder, login } = await scene()
    writeFileSync(folder, "")
    expect((await failure(login())).message).toContain(folder)
    expect(auth.asked).toEqual([])
  })

  test("opens format version 1 whole, under its key", async () => {
    const text = readFileSync(new URL("../fixtures/login-v1.json", import.meta.url), "utf8")
    const texts = new Map([["5454f336d9bcf888290099dfd6fa0fbe03838897a496269d0d02831035db4688", text]])
    const store = { get: async (key) => texts.get(key), set: async (key, text) => void texts.set(key, text) }
    const slot = Login.slot(store, new URL("https://mcp.example/mcp?tenant=a"))
    expect(await slot.read()).toEqual(JSON.parse(text).login)
    await slot.write(await slot.read())
    expect([...texts.values()].map((written) => JSON.parse(written))).toEqual([JSON.parse(text)])
  })

  test("leaves a later release's login alone, and says so only to a server that wants one", async () => {
    const { server, folder, login, connect } = await scene()
    await login()
    edit(folder, (stored) => (stored.version = 2))
    for (const attempt of [connect, login]) expect((await failure(attempt())).message).toContain("format version 2")
    expect(readFileSync(fileIn(folder), "utf8")).toContain('"version":2')
    server.needs = () => undefined
    await connect()
  })

  test.for(["", "{", "null", '{"format":"mcp-negotiate/login","version":1,"login":{}}'])(
    "replaces the damaged text %j",
    async (text) => {
      const { folder, browsing, login, connect } = await scene()
      await login()
      writeFileSync(fileIn(folder), text)
      await connect({ login: browsing })
      expect(readFileSync(fileIn(folder), "utf8")).toContain("secret-")
    }
  )
})
