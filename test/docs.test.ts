/**
 * Runs and type-checks every sample: each `ts` block of README.md, CONTRIBUTING.md and docs/*.md, and examples/*.ts.
 *
 * - A sample is a whole program. It imports the built package, gets an empty stdin, and must exit 0 by itself.
 * - The command `mcp-negotiate` is on its PATH, so `mcp-negotiate demo-server` is a server that it can start.
 * - A `text` block right after a `ts` block, with only blank lines between, is the sample's whole stdout.
 *   An example states its stdout in closing comment lines, under the line `// Output:`.
 * - In stated output, `…` stands for any text, such as a port or a run of lines.
 *
 * For one page: `npm run build && npx vitest run test/docs.test.ts -t docs/cli.md`.
 */
import { execFile } from "node:child_process"
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { delimiter, join } from "node:path"
import { fileURLToPath } from "node:url"
import { transformSync } from "oxc-transform"
import { afterAll, beforeAll, describe, expect, it } from "vitest"

const root = fileURLToPath(new URL("..", import.meta.url))
const read = (path: string) => readFileSync(join(root, path), "utf8").replaceAll("\r\n", "\n")
const list = (folder: string, extension: string) =>
  (existsSync(join(root, folder)) ? readdirSync(join(root, folder)) : [])
    .filter((name) => name.endsWith(extension))
    .map((name) => `${folder}/${name}`)

const blocksOf = (page: string, text: string) =>
  [...text.matchAll(/^( *)```(?:ts|typescript)\b.*\n([^]*?)^\1```\n?(?:\s*^\1```text\n([^]*?)^\1```)?/gm)].map(
    ({ 1: indent, 2: code, 3: output, index }) => {
      const line = text.slice(0, index).split("\n").length
      return {
        name: `${page}:${line}`,
        file: `${page.replaceAll("/", "-")}-${line}`,
        // Padded, so that an error's line number is the page's own.
        code: "\n".repeat(line) + code,
        output: output?.replaceAll(new RegExp(`^${indent}`, "gm"), "")
      }
    }
  )

const exampleOf = (path: string, code: string) => ({
  name: path,
  file: path.slice("examples/".length, -".ts".length),
  code,
  output: /^\/\/ Output:\n([^]*)/m.exec(code)?.[1]?.replaceAll(/^\/\/ ?/gm, "")
})

const patternOf = (output: string) => {
  const parts = output.trim().split("…")
  return new RegExp(`^${parts.map((part) => part.replaceAll(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("[^]*")}$`)
}

const pages = ["README.md", "CONTRIBUTING.md", ...list("docs", ".md")].filter((page) => existsSync(join(root, page)))
const samples = [
  ...pages.flatMap((page) => blocksOf(page, read(page))),
  ...list("examples", ".ts").map((path) => exampleOf(path, read(path)))
]

describe("the reader of samples", () => {
  it("takes a text block as output only when nothing stands between", () => {
    const fence = "```"
    const page = `${fence}ts\na\n${fence}\n\n${fence}text\n1\n${fence}\n${fence}ts\nb\n${fence}\nOr:\n${fence}text\n2\n${fence}`
    expect(blocksOf("p.md", page)).toMatchObject([
      { name: "p.md:1", code: "\na\n", output: "1\n" },
      { name: "p.md:8", output: undefined }
    ])
    expect(exampleOf("examples/a.ts", "a\n// Output:\n// 1\n//   2\n").output).toBe("1\n  2\n")
  })

  it("matches output whole, but for an ellipsis", () => {
    expect("port 80 (a)").toMatch(patternOf("port … (a)\n"))
    expect("port 80 (a) b").not.toMatch(patternOf("port … (a)\n"))
  })
})

describe.skipIf(samples.length === 0)("samples", () => {
  let folder: string

  const node = (...args: Array<string>) =>
    new Promise<{ ended: unknown; stdout: string; stderr: string }>((resolve) => {
      const env = { ...process.env, NO_COLOR: "1", PATH: folder + delimiter + process.env.PATH }
      execFile(process.execPath, args, { cwd: folder, env, timeout: 100_000 }, (failure, stdout, stderr) =>
        resolve({ ended: failure?.killed ? "never" : (failure?.code ?? failure?.signal ?? 0), stdout, stderr })
      ).stdin?.end()
    })

  beforeAll(() => {
    // Inside the checkout, where "mcp-negotiate" resolves through the root's exports as it does once installed.
    mkdirSync(join(root, ".cache"), { recursive: true })
    folder = mkdtempSync(join(root, ".cache", "samples-"))
    const write = (name: string, text: string) => writeFileSync(join(folder, name), text, { mode: 0o755 })
    for (const { file, code } of samples) {
      write(`${file}.ts`, code)
      write(`${file}.js`, transformSync(`${file}.ts`, code, { typescript: { rewriteImportExtensions: true } }).code)
    }
    const command = `"${process.execPath}" "${join(root, "packages/node/dist/bin.js")}"`
    write("mcp-negotiate", `#!/bin/sh\nexec ${command} "$@"\n`)
    write("mcp-negotiate.cmd", `@${command} %*\r\n`)
    const compilerOptions = { composite: false, noEmit: true, rootDir: ".", tsBuildInfoFile: null, types: ["node"] }
    write("tsconfig.json", JSON.stringify({ extends: "../../tsconfig.base.json", compilerOptions, include: ["*.ts"] }))
  })
  afterAll(() => rmSync(folder, { recursive: true, force: true }))

  it.concurrent(`type-check: ${[...pages, "examples"].join(", ")}`, async ({ expect }) => {
    const { ended, stdout, stderr } = await node(join(root, "node_modules/typescript/bin/tsc"), "-p", ".")
    expect(ended, stdout + stderr).toBe(0)
  })

  it.concurrent.for(samples.map((sample) => [sample.name, sample] as const))(
    "%s runs",
    async ([, { file, output }], { expect }) => {
      const { ended, stdout, stderr } = await node(`${file}.js`)
      expect(ended, stdout + stderr).toBe(0)
      if (output !== undefined) expect(stdout.replaceAll(/[ \r]+$/gm, "").trim()).toMatch(patternOf(output))
    }
  )
})
