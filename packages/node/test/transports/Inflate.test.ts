import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { connect } from "mcp-negotiate"
import { NodeHttpTransport } from "mcp-negotiate/node"
import { randomBytes } from "node:crypto"
import * as Zlib from "node:zlib"
import { describe, expect, it } from "vitest"
import { post, run, serve } from "./Web.ts"

const replying = async (encoding: string, body: Buffer | string, status = 200) => {
  const { url } = await serve((_, response) => {
    response.writeHead(status, { "content-encoding": encoding }).write(body)
    setImmediate(() => response.end())
  })
  return NodeHttpTransport.make(url)
}
const long = randomBytes(300_000).toString("hex") + "é".repeat(100_000)

describe.each([
  ["gzip", "gzip", Zlib.gzipSync, Zlib.createGzip],
  ["deflate", "deflate", Zlib.deflateSync, Zlib.createDeflate],
  ["raw deflate", "deflate", Zlib.deflateRawSync, Zlib.createDeflateRaw],
  ["brotli", "br", Zlib.brotliCompressSync, Zlib.createBrotliCompress]
])("a reply in %s", (_, encoding, pack, packer) => {
  const packed = pack(long)

  it("is read, short or long", async () => {
    expect((await run(post(await replying(encoding.toUpperCase(), pack("é"))))).text).toBe("é")
    expect((await run(post(await replying(encoding, packed)))).text).toBe(long)
  })

  it.each([202, 204])("may be empty under %i", async (status) => {
    expect(await run(post(await replying(encoding, "", status)))).toEqual({ status, text: "" })
  })

  it.each(["stays open", "breaks"])("gives an event at once, from a stream that then %s", async (end) => {
    const { url } = await serve((_, response) => {
      const stream = packer()
      stream.write("data: 1\n\n")
      stream.flush(() =>
        response
          .writeHead(200, { "content-encoding": encoding })
          .write(stream.read(), () => end === "breaks" && response.destroy())
      )
    })
    const first = Effect.flatMap(NodeHttpTransport.make(url).exchange({ method: "GET", headers: {} }), ({ body }) =>
      Stream.runHead(body as Exclude<typeof body, string>)
    )
    expect(await run(first)).toMatchObject({ value: "data: 1\n\n" })
  })

  it.each([
    ["cut off", packed.subarray(0, 100_000)],
    ["corrupt", Buffer.alloc(100, 0xff)]
  ])("fails if it is %s", async (fault, body) => {
    const { kind, message } = await run(Effect.flip(post(await replying(encoding, body))))
    expect([kind, message]).toEqual(["network", expect.stringContaining(`${encoding} body that is ${fault}`)])
  })
})

it("layers are undone in turn, and a charset is no encoding", async () => {
  const body = Zlib.brotliCompressSync(Zlib.gzipSync("{}"))
  expect((await run(post(await replying("UTF-8, gzip, identity, br", body)))).text).toBe("{}")
})

it.each([
  ["zstd", "unknown Content-Encoding zstd"],
  ["br,br,br,br", "more than 3 layers"]
])("the encoding %s is refused", async (encoding, cause) => {
  expect((await run(Effect.flip(post(await replying(encoding, "x"))))).message).toContain(cause)
})

it.each([
  ['{"a":"', "a"],
  ['data: {"a":"', "a"],
  [" ", " "]
])("100 GB that start with %j are refused at the limit", async (start, filler) => {
  const members = (member: Buffer, count: number) => Buffer.concat(Array.from({ length: count }, () => member))
  const gigabyte = Zlib.gzipSync(members(Zlib.gzipSync(filler.repeat(1e7)), 100))
  const transport = await replying(
    "gzip, gzip",
    Buffer.concat([Zlib.gzipSync(Zlib.gzipSync(start)), members(gigabyte, 100)])
  )
  await expect(connect(transport, { limits: { messageBytes: 100_000 } })).rejects.toThrow(/messageBytes|100000|100,000/)
})
