import { createServer } from "node:net"
import * as Effect from "effect/Effect"
import { OAuth } from "mcp-negotiate/node"
import { describe, expect, test } from "vitest"
import * as Advice from "../../src/oauth/Advice.ts"
import * as Challenge from "../../src/oauth/Challenge.ts"
import * as Guard from "../../src/oauth/Guard.ts"
import { listen } from "../transports/Web.ts"
import { authority, failure, scene } from "./Scene.ts"

/** A browser that edits the answer on its way back. */
const editing = (edit: (query: URLSearchParams) => void) => async (url: URL) => {
  const back = new URL((await fetch(url, { redirect: "manual" })).headers.get("location")!)
  edit(back.searchParams)
  return fetch(back)
}

test("a login registers a native client, and asks with PKCE for the challenge's scope and the resource", async () => {
  const { auth, url, login, connect } = await scene()
  expect(await login()).toEqual({ issuer: auth.issuer, scopes: ["read"] })
  expect(auth.registered).toMatchObject([{ application_type: "native", redirect_uris: [auth.asked[0].redirect_uri] }])
  expect(auth.asked).toMatchObject([{ resource: url, scope: "read", code_challenge_method: "S256" }])
  expect(await (await connect()).verdict()).toMatchObject({ era: "modern" })
})

test("a server that makes no challenge is found by its well-known metadata", async () => {
  const { server, login } = await scene()
  server.needs = () => undefined
  expect((await login()).scopes).toEqual(["read"])
})

test("a login follows its URL's redirect to the resource", async () => {
  const { origin, login, connect } = await scene()
  await login({}, `${origin}/old`)
  expect(await (await connect({}, `${origin}/old`)).verdict()).toMatchObject({ era: "modern" })
})

test("an answer with the wrong state is turned away, and the right one is still taken", async () => {
  const { auth, login } = await scene()
  const open = async (url) => {
    expect((await editing((query) => query.set("state", "other"))(url)).status).toBe(400)
    expect(auth.forms).toEqual([])
    await fetch(url)
  }
  await login({ open })
  expect(auth.forms).toHaveLength(1)
})

describe("no code is redeemed", () => {
  test.for([
    ["from another issuer", (query) => query.set("iss", "https://other.test"), /"iss"/],
    ["with no issuer, if one was promised", (query) => query.delete("iss"), /"iss"/],
    ["when the user says no", (query) => query.set("error", "access_denied"), /refused the login: "access_denied"/],
    [
      "nor an error shown, from another issuer",
      (query) => (query.set("error", "call_us"), query.set("iss", "x")),
      /^(?!.*call_us)/
    ]
  ] as const)("%s", async ([, edit, cause]) => {
    const { auth, login } = await scene()
    expect(await failure(login({ open: editing(edit) }))).toMatchObject({
      _tag: "LoginFailed",
      message: expect.stringMatching(cause)
    })
    expect(auth.forms).toEqual([])
  })
})

describe("no browser opens", () => {
  test.for([
    ["without PKCE", { code_challenge_methods_supported: undefined }, /PKCE/],
    ["with plain PKCE alone", { code_challenge_methods_supported: ["plain"] }, /PKCE/],
    ["for metadata of another issuer", { issuer: "https://other.test" }, /names another issuer/],
    ["for a token endpoint in the clear", { token_endpoint: "http://other.invalid/token" }, /needs https/],
    ["for a URL that is no web page", { authorization_endpoint: "file:///etc/passwd" }, /needs https/],
    ["with no way to register", { registration_endpoint: undefined }, /--client-id/]
  ] as const)("%s", async ([, metadata, cause]) => {
    const { auth, login } = await scene()
    Object.assign(auth.metadata, metadata)
    expect((await failure(login())).message).toMatch(cause)
    expect(auth.asked).toEqual([])
  })

  test.for(["https://other.test/mcp", "/mc", "/mcp/deeper"])("for the resource %s", async (resource) => {
    const { auth, server, origin, login } = await scene()
    server.resource = new URL(resource, origin).href
    expect((await failure(login())).message).toContain("is for the resource")
    expect(auth.asked).toEqual([])
  })

  test("if the callback port is in use", async () => {
    const { login } = await scene()
    const callbackPort = await listen(createServer())
    expect((await failure(login({ callbackPort }))).message).toMatch(/callback port \d+ is in use/)
  })

  test("if the metadata is too large", async () => {
    const { auth, login } = await scene()
    auth.metadata.padding = "x".repeat(2 ** 20)
    expect((await failure(login())).message).toContain("larger than 1 MiB")
  })
})

test("a token request is not redirected to another origin", async () => {
  const [{ auth, login }, other] = [await scene(), await authority()]
  auth.bend["/token"] = () => [307, undefined, { location: `${other.issuer}/token?key=hush` }]
  expect((await failure(login())).message).toBe(
    `${auth.issuer}/token redirects to ${other.issuer}/token, which is not followed.`
  )
  expect(other.forms).toEqual([])
})

test("an authorization server's error is shown without the secrets that it repeats", async () => {
  const { auth, login } = await scene()
  auth.bend["/token"] = (_, form, headers) => [
    401,
    { error: "invalid_client", error_description: `${form.code} ${headers.authorization} sesame` }
  ]
  const { message } = await failure(login({ clientId: "desk", clientSecret: "sesame" }))
  expect(message).toContain('"invalid_client: [hidden] Basic [hidden] [hidden]"')
})

test("replies that bend the standards as real servers do are taken", async () => {
  const { auth, login, connect } = await scene()
  auth.bend["/register"] = (usual) => [
    200,
    { ...usual()[1], client_secret: "made-up", token_endpoint_auth_method: "client_secret_post" }
  ]
  auth.bend["/token"] = (usual) => [
    200,
    { ...usual()[1], refresh_token: null, scope: null, expires_in: "3600", id_token: "no.jwt" }
  ]
  await login()
  expect(auth.forms).toMatchObject([{ client_secret: "made-up", authorization: undefined }])
  expect(await (await connect()).verdict()).toMatchObject({ era: "modern" })
})

test("offline_access is asked for, with consent, where the authorization server has it", async () => {
  const { auth, login } = await scene()
  auth.metadata.scopes_supported = ["offline_access"]
  await login({ scope: "read write" })
  expect(auth.asked).toMatchObject([{ scope: "read write offline_access", prompt: "consent" }])
})

test("a client that the user named is remembered, but is never shown to another authorization server", async () => {
  const [{ auth, server, url, store, login }, other] = [await scene(), await authority()]
  await login({ clientId: "my-desk", clientSecret: "a b:c" })
  await login()
  expect(auth.forms.map(({ authorization }) => atob(authorization.slice(6)))).toEqual([
    "my-desk:a%20b%3Ac",
    "my-desk:a%20b%3Ac"
  ])
  server.auth = other
  expect((await failure(login())).message).toContain("log out and then log in")
  expect([other.asked, other.forms]).toEqual([[], []])
  await Effect.runPromise(OAuth.logout(url, { store }))
  expect((await login()).issuer).toBe(other.issuer)
})

test("the user's own headers go to the server's metadata, and not to the authorization server", async () => {
  const { auth, server, url, store, browsing } = await scene()
  const keys = []
  auth.bend["/token"] = (_, __, headers) => void keys.push(headers["x-key"])
  await Effect.runPromise(OAuth.login(url, { store, login: browsing, headers: { "X-Key": "gate" } }))
  expect([keys, [...new Set(server.seen.map(({ headers }) => headers["x-key"]))]]).toEqual([[undefined], ["gate"]])
})

describe("the guard", () => {
  const remote = new URL("https://mcp.example/mcp")
  const locals = [
    "localhost",
    "a.localhost",
    "127.1",
    "0x7f000001",
    "0.0.0.0",
    "[::1]",
    "[::ffff:127.0.0.1]",
    "169.254.1.1",
    "[fe80::1]",
    "[::ffff:169.254.1.1]"
  ]

  test.for(locals)("lets %s be named only by a server on loopback", (host) => {
    expect(() => Guard.admit(`https://${host}/`, remote)).toThrow(/loopback or link-local/)
    expect(Guard.admit(`https://${host}/`, new URL("http://localhost/mcp")).protocol).toBe("https:")
  })

  test("refuses a name that stands for loopback, when it is looked up", async () => {
    const find = (server) => new Promise((done) => Guard.lookup(new URL(server))("localhost", { all: true }, done))
    // An address stands for itself, so no lookup leaves this machine.
    expect(await find("https://192.0.2.1/mcp")).toMatchObject({ code: expect.stringContaining("loopback") })
    expect(await find("http://127.0.0.1/mcp")).toBeNull()
    await expect(Guard.admitToBrowser(new URL("https://localhost/"), new URL("https://192.0.2.1/"))).rejects.toThrow(
      "loopback"
    )
  })

  test("lets no token go to a server in the clear", () => {
    const plain = new URL("http://mcp.example/mcp")
    expect(() => Guard.admit(plain.href, plain)).toThrow(/needs https/)
  })
})

test.for([
  ['Bearer scope="a b", resource_metadata="https://x.test/m"', ["a", "b"], "https://x.test/m"],
  ["bearer Resource_Metadata=https://x.test/m,scope=a", ["a"], "https://x.test/m"],
  ['Basic realm="Bearer scope=no", scope="no", Bearer scope = "a", DPoP scope="no"', ["a"], undefined],
  ['Negotiate YWJj==, Bearer error_description="say \\"scope=no\\"", scope="a"', ["a"], undefined],
  [undefined, [], undefined]
] as const)("the challenge %s is read", ([header, scopes, metadata]) => {
  expect(Challenge.parse(header)).toEqual({ scopes, metadata })
})

test("the advised command quotes a server's scope, and leaves out a query", () => {
  expect(Advice.toLogIn(new URL("https://x.test/mcp?key=hush"), ["a", "$(b)'"])).toBe(
    "To log in with OAuth, run `mcp-negotiate login --scope 'a $(b)'\\''' 'https://x.test/mcp?…'`, with the URL's query in place of the dots."
  )
})
