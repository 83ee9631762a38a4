// Compiles programs against the installed declarations, which are checked too.
import assert from "node:assert/strict"
import { cpSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { manifest, root, run, tool } from "./Scratch.mjs"

export const entries = Object.keys(manifest.exports)
  .filter((path) => !path.endsWith(".json"))
  .map((path) => manifest.name + path.slice(1))

/** What the programs need besides the package. */
export const dependencies = ["@types/node", "express", "@types/express"].map(
  (name) => `${name}@${manifest.devDependencies[name]}`
)

const programs = ["client.ts", "server.ts"]

const resolutions = [
  { module: "nodenext", moduleResolution: "nodenext" },
  { module: "preserve", moduleResolution: "bundler" }
]

// Effect's declarations name `Storage`, which Node's types have only from version 22. Nothing else needs the DOM.
const storage = "interface Storage {}"

const platforms = [
  { lib: ["esnext", "dom"], files: [] },
  { lib: ["esnext"], files: ["storage.d.ts"] }
]

/** The compiler must know each name that an entry exports when it runs, and must know it as more than `any`. */
const everyExport = (folder) => {
  const lines = entries.flatMap((entry, index) => {
    const script = `console.log(JSON.stringify(Object.keys(await import("${entry}"))))`
    const names = JSON.parse(run(folder, process.execPath, "--input-type=module", "--eval", script))
    assert.notEqual(names.length, 0, `${entry} exports nothing`)
    return [
      `import * as entry${index} from "${entry}"`,
      ...names.map((exported) => `true satisfies Typed<typeof entry${index}.${exported}>`)
    ]
  })
  // A released function that has gained an argument must still serve as a callback.
  lines.push(
    `import { Adapter, type Subject } from "${manifest.name}/testkit"`,
    "declare const connects: Array<Parameters<typeof Adapter.client>[0]>",
    "declare const builds: Array<Parameters<typeof Adapter.server>[0]>",
    "connects.map(Adapter.client) satisfies Array<Subject.ClientSubject>",
    "builds.map(Adapter.server) satisfies Array<Subject.ServerSubject>"
  )
  return ["type Typed<T> = 0 extends 1 & T ? false : true", ...lines].join("\n")
}

export const check = (folder) => {
  writeFileSync(join(folder, "use.ts"), everyExport(folder))
  writeFileSync(join(folder, "storage.d.ts"), storage)
  for (const program of programs) cpSync(join(root, "test/programs", program), join(folder, program))
  for (const resolution of resolutions) {
    for (const { lib, files } of platforms) {
      const project = `tsconfig.${resolution.moduleResolution}.${lib.join(".")}.json`
      const compilerOptions = { ...resolution, lib, types: ["node"], strict: true, skipLibCheck: false, noEmit: true }
      writeFileSync(
        join(folder, project),
        JSON.stringify({ compilerOptions, files: ["use.ts", ...programs, ...files] })
      )
      run(folder, tool("tsc"), "--project", project)
    }
  }
}
