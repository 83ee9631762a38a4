import * as Effect from "effect/Effect"
import { Fleet, type HttpOptions } from "mcp-negotiate"
import { expect, test } from "vitest"
import { httpOf, run, serverOf } from "./Raw.ts"

const wellKnown = "/.well-known/oauth-protected-resource"
const authorization_servers = ["https://issuer.test"]
const guarded: HttpOptions = { authorize: () => Effect.undefined, resourceMetadata: { authorization_servers } }
const endpointOf = (options: HttpOptions = {}) =>
  Effect.map(serverOf(), (server) => httpOf(server, { ...guarded, ...options }).exchange)

test("the document needs no credentials, and is about the URL that it was asked for", () =>
  run(function* () {
    const exchange = yield* endpointOf({ allowedHosts: ["localhost", "mcp.test"] })
    for (const [host, path, resource] of [
      ["localhost:81", "/mcp", "http://localhost:81/mcp"],
      ["mcp.test", "/mcp/?a=b", "https://mcp.test/mcp"],
      ["mcp.test", "", "https://mcp.test"]
    ]) {
      expect(yield* exchange("GET", { host }, "", wellKnown + path)).toMatchObject({
        status: 200,
        headers: { "content-type": "application/json" },
        messages: [{ resource, authorization_servers }]
      })
    }
  }))

test("no other path, host or method gets it", () =>
  run(function* () {
    const exchange = yield* endpointOf()
    for (const path of ["/other", "s", "/mcp/more"])
      expect((yield* exchange("GET", {}, "", wellKnown + path)).status).toBe(404)
    expect((yield* exchange("GET", { host: "other.test" }, "", wellKnown)).status).toBe(403)
    expect((yield* exchange("POST", {}, "", wellKnown)).status).toBe(405)
    const without = yield* endpointOf({ resourceMetadata: undefined })
    expect((yield* without("GET", {}, "", wellKnown)).status).toBe(404)
  }))

test("any page may read it, though not call the endpoint", () =>
  run(function* () {
    const exchange = yield* endpointOf()
    const page = { origin: "https://app.test" }
    const headers = { "access-control-allow-origin": "*" }
    expect(yield* exchange("GET", page, "", wellKnown)).toMatchObject({ status: 200, headers })
    expect(yield* exchange("OPTIONS", page, "", wellKnown)).toMatchObject({
      status: 204,
      headers: { ...headers, "access-control-allow-headers": expect.stringContaining("mcp-protocol-version") }
    })
    expect((yield* exchange("POST", page)).status).toBe(403)
  }))

test("a resource that is given holds behind a proxy that changes the host and the path", () =>
  run(function* () {
    const resourceMetadata = { authorization_servers, resource: "https://mcp.test/v1", resource_name: "Notes" }
    const exchange = yield* endpointOf({ resourceMetadata })
    for (const path of ["", "/v1", "/mcp"])
      expect((yield* exchange("GET", {}, "", wellKnown + path)).messages).toEqual([resourceMetadata])
    expect((yield* exchange("POST")).headers["www-authenticate"]).toBe(
      `Bearer resource_metadata="https://mcp.test${wellKnown}/v1"`
    )
    const server = yield* serverOf()
    expect(() => server.http({ resourceMetadata: { authorization_servers, resource: "/mcp" } })).toThrow("whole URL")
  }))

test("a Host that is no host name is not repeated", () =>
  run(function* () {
    const exchange = yield* endpointOf({ allowedHosts: "any" })
    const headers = { host: 'a.test/", scope="all' }
    expect((yield* exchange("POST", headers)).headers["www-authenticate"]).toBe("Bearer")
    expect((yield* exchange("GET", headers, "", wellKnown)).status).toBe(400)
  }))

const lead = `resource_metadata="http://localhost${wellKnown}/mcp"`

test.for([
  [401, undefined, `Bearer ${lead}, scope="read write"`],
  [401, 'Bearer error="invalid_token"', `Bearer error="invalid_token", ${lead}, scope="read write"`],
  [401, 'Bearer scope="own", resource_metadata="own"', 'Bearer scope="own", resource_metadata="own"'],
  [
    401,
    'Bearer realm="a, scope=b", Basic realm=c',
    `Bearer realm="a, scope=b", ${lead}, scope="read write", Basic realm=c`
  ],
  [401, 'Basic realm="a, Bearer b"', 'Basic realm="a, Bearer b"'],
  [401, "Basic realm=a, bearer", `Basic realm=a, bearer ${lead}, scope="read write"`],
  [403, 'Bearer error="insufficient_scope"', `Bearer error="insufficient_scope", ${lead}`],
  [403, undefined, undefined]
] as const)("a %d with the challenge %s is sent with %s", ([status, challenge, sent]) =>
  run(function* () {
    const exchange = yield* endpointOf({
      authorize: () => Effect.fail({ status, message: "No.", challenge }),
      resourceMetadata: { authorization_servers, scopes_supported: ["read", "write"] }
    })
    expect((yield* exchange("POST")).headers["www-authenticate"]).toBe(sent)
  })
)

test("each server of a fleet has a document of its own", () =>
  run(function* () {
    const fleet = yield* Fleet.make({
      servers: { a: serverOf(), "b c": serverOf() },
      metrics: () => Effect.succeed("")
    })
    const { exchange } = httpOf(fleet as never, guarded)
    for (const [url, path] of [
      ["/a/mcp", "/a/mcp"],
      ["/b%20c/mcp", "/b%20c/mcp"],
      ["/metrics", ""]
    ]) {
      expect((yield* exchange("GET", {}, "", url)).headers["www-authenticate"]).toBe(
        `Bearer resource_metadata="http://localhost${wellKnown}${path}"`
      )
      expect((yield* exchange("GET", {}, "", wellKnown + path)).messages).toMatchObject([
        { resource: `http://localhost${path}` }
      ])
    }
    expect((yield* exchange("GET", {}, "", `${wellKnown}/d/mcp`)).status).toBe(404)
    expect(() => fleet.http({ path: "any" })).toThrow("by path")
  }))
