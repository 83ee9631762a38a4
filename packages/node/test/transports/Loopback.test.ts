import { expect, test } from "vitest"
import { isLoopback } from "../../src/transports/Loopback.ts"

test.each([
  "localhost",
  "LOCALHOST",
  "localhost.",
  "app.localhost",
  "127.0.0.1",
  "127.255.0.9",
  "0.0.0.0",
  "::1",
  "[::1]",
  "0:0:0:0:0:0:0:1",
  "[::]",
  "::ffff:127.0.0.1",
  "[::ffff:7f00:1]"
])("%s is this machine", (host) => expect(isLoopback(host)).toBe(true))

test.each(["", "notlocalhost", "localhost.example", "127.0.0.1.example", "128.0.0.1", "::2", "[::ffff:a00:1]"])(
  "%j is not this machine",
  (host) => expect(isLoopback(host)).toBe(false)
)
