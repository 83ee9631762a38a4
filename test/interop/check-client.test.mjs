// `check-client` on the released clients. It makes their table in docs/check-client.md, whose Python sample it runs.
import assert from "node:assert/strict"
import { readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { test } from "node:test"
import { cli } from "./Cli.mjs"
import { clients } from "./Clients.mjs"
import { interpreter } from "./Python.mjs"

const path = join(import.meta.dirname, "../../docs/check-client.md")
const read = () => readFileSync(path, "utf8")
const sample = /^```python\n([^]*?)^```/m.exec(read())[1]

// Python SDK 1.4.0 has no Streamable HTTP, and its stdio client fails on any server's first answer.
const checkable = clients.filter(({ transports }) => transports.includes("stdio"))
const newest = ["TypeScript SDK 2.6, auto", "Python SDK 1.28.1"]

const commandOf = (name) =>
  name.startsWith("Python")
    ? [interpreter(name.split(" ").at(-1)), "-c", sample]
    : [process.execPath, join(import.meta.dirname, "peers/checked-client.mjs"), name]

const rowOf = ({ name, transports }, { revisions, findings }) => {
  const at = (level) => findings.filter(({ severity }) => severity === level).map(({ rule }) => `\`${rule}\``)
  const speaks = revisions.length > 1 ? `${revisions.at(-1)} to ${revisions[0]}` : revisions[0]
  const title = transports.includes("http") ? name : `${name} (stdio)`
  return [title, speaks, ...["MUST", "SHOULD", "FIELD"].map((level) => at(level).join(", ") || "-")]
}

const section = /(?<=<!-- generated: clients -->\n)[^]*?(?=<!-- end -->)/
const lineOf = (cells) => `| ${cells.join(" | ")} |\n`
const head = [["Client", "Speaks", "MUST", "SHOULD", "FIELD"], Array(5).fill("---")].map(lineOf)
const published = read()
  .match(section)[0]
  .split(/(?<=\n)/)
  .slice(head.length)
const stale = "docs/check-client.md is stale. Run: INTEROP_UPDATE=1 npm run test:clients"

for (const [index, client] of checkable.entries()) {
  if (!process.env.INTEROP_EVERY_CLIENT && !newest.includes(client.name)) continue
  void test(`check-client finds in ${client.name} what the manual says`, async () => {
    const only = client.transports.includes("http") ? [] : ["--transport", "stdio"]
    const report = await cli("check-client", ...only, "--", ...commandOf(client.name))
    assert.equal(report.revisions?.[0], client.version, JSON.stringify(report))
    const row = lineOf(rowOf(client, report))
    if (!process.env.INTEROP_UPDATE) return assert.equal(published[index], row, `${stale}\n${JSON.stringify(report)}`)
    published[index] = row
    writeFileSync(path, read().replace(section, [...head, ...published.slice(0, checkable.length)].join("")))
  })
}

void test("the manual has one row for each client that can be checked", () => {
  assert.equal(read().match(section)[0].split("\n").length - 1, head.length + checkable.length, stale)
  assert.deepEqual(
    checkable.map(({ name }) => name).filter((name) => newest.includes(name)),
    newest
  )
})
