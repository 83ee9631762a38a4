// Bundles what tsc has built, because Node would spend most of a program's start on loading hundreds of small modules.
import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs"
import { join, relative } from "node:path"
import { build } from "rolldown"

const root = import.meta.dirname
const dist = join(root, "packages/node/dist")
const read = (...path) => readFileSync(join(...path), "utf8")
const manifest = JSON.parse(read(root, "package.json"))

const isForeign = (source) => /(^|[/\\])node_modules[/\\]/.test(source)

/** Leads the maps back to our TypeScript, which ships. Other sources may lie anywhere once installed, so the maps hold them. */
const sourceMaps = {
  name: "source-maps",
  load: (id) =>
    isForeign(relative(root, id)) || !existsSync(`${id}.map`) ? null : { code: read(id), map: read(`${id}.map`) },
  generateBundle: (_, files) => {
    for (const file of Object.values(files).filter(({ fileName }) => fileName.endsWith(".map"))) {
      const map = JSON.parse(file.source)
      const sourcesContent = map.sources.map((source, index) => (isForeign(source) ? map.sourcesContent[index] : null))
      file.source = JSON.stringify({ ...map, sourcesContent })
    }
  }
}

/** Only what runs on Node may load it late: a service worker cannot call `import()`. */
const lazyFetch = {
  name: "lazy-fetch",
  resolveId: (id, importer) =>
    id === "./FetchExchange.js" && importer.endsWith("HttpTransport.js")
      ? join(importer, "../LazyFetchExchange.js")
      : null
}

const licences = (folder, names) => ({
  name: "licences",
  generateBundle() {
    for (const name of names) {
      const home = join(root, "node_modules", name)
      for (const file of readdirSync(home).filter((file) => /LICEN[CS]E|NOTICE/.test(file))) {
        // As plain text, since its links lead into a repository that does not ship.
        const fileName = `${folder}/licences/${name}/${file.replace(/\.md$/, ".txt")}`
        this.emitFile({ type: "asset", fileName, source: read(home, file) })
      }
    }
  }
})

/** Puts the chunks in `folder`. Every dependency stays outside but those that are named in `inside`. */
const bundle = (folder, input, inside = []) => {
  rmSync(join(dist, folder), { recursive: true, force: true })
  const outside = Object.keys(manifest.dependencies).filter((name) => !inside.includes(name))
  return build({
    input,
    platform: "node",
    external: (id) => outside.some((name) => id === name || id.startsWith(`${name}/`)),
    plugins: [sourceMaps, lazyFetch, licences(folder, inside)],
    output: {
      dir: dist,
      chunkFileNames: `${folder}/[name].js`,
      sourcemap: true,
      comments: { legal: true, annotation: true, jsdoc: false }
    }
  })
}

const entries = Object.values(manifest.exports)
  .filter(({ node }) => node !== undefined)
  .map(({ node, module }) => [/library\/\w+/.exec(node)[0], join(root, module)])

await Promise.all([
  // One build for all the entry points, so that they share their classes. A program shares its own effect with them.
  bundle("library", Object.fromEntries(entries)),
  // No source is named bin.ts, so tsc never writes over it. A path from import.meta.url is the same in bin/ as in cli/.
  bundle("bin", { bin: join(dist, "cli/Bin.js") }, ["effect"])
])
