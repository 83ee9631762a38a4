// The embedded client calls the embedded server, in three revisions and on both kinds of transport.
import { connect, type Host } from "./embedded-client.ts"
import { makeServer } from "./embedded-server.ts"

const content = [{ type: "resource_link", name: "Zürich", uri: "weather://zurich" }]

for (const revision of ["2026-07-28", "2025-11-25", "2025-03-26"]) {
  let opened = 0
  const serve = makeServer({
    revisions: [revision],
    handlers: { "tools/call": () => ({ result: { content } }) },
    newSessionId: () => `not-random-${++opened}`
  })
  const hosts: Array<Host> = [
    { kind: "stream", write: (line) => serve(line).body },
    { kind: "exchange", post: serve }
  ]
  for (const host of hosts) {
    const client = connect(host)
    const { result = {} } = client.request("tools/call", { name: "météo", arguments: {} })
    const [block] = result.content as typeof content
    console.log(host.kind, client.version, block?.type, result.resultType ?? "-")
  }
}

// Output:
// stream 2026-07-28 resource_link complete
// exchange 2026-07-28 resource_link complete
// stream 2025-11-25 resource_link -
// exchange 2025-11-25 resource_link -
// stream 2025-03-26 text -
// exchange 2025-03-26 text -
