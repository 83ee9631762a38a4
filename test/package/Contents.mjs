// What the tarball holds.
import assert from "node:assert/strict"
import { existsSync, readFileSync } from "node:fs"
import { dirname, isAbsolute, join, relative } from "node:path"
import { root } from "./Scratch.mjs"

const expected = [
  /^packages\/[^/]+\/dist\/.*\.(js|d\.ts)(\.map)?$/,
  /^packages\/node\/dist\/bin\/licences\//,
  /^(packages\/[^/]+\/src|examples)\/.*\.ts$/,
  /^(docs|api)\/.*\.md$/,
  /^(package\.json|README\.md|CONTRIBUTING\.md|LICENSE)$/
]

const linksOf = (page) =>
  [...page.replaceAll(/^ *```[^]*?^ *```/gm, "").matchAll(/\]\((?!https?:)([^)\s#]+)/g)].map(([, target]) => target)

/** Takes the folder of the installed package, and the paths in it. */
export const check = (folder, paths) => {
  const read = (path) => readFileSync(join(folder, path), "utf8")
  const none = (problem, found) => assert.deepEqual(found, [], `${problem}: ${found.join(", ")}`)
  const named = (pattern) => paths.filter((path) => pattern.test(path))

  none(
    "Not meant to ship",
    paths.filter((path) => !expected.some((pattern) => pattern.test(path)))
  )
  none(
    "Holds the path of the checkout",
    paths.filter((path) => read(path).includes(root))
  )

  const mapOf = (path) => {
    const map = /^\/\/# sourceMappingURL=(.+)/m.exec(read(path))?.[1]
    return map && JSON.parse(read(join(dirname(path), map)))
  }
  const packageOf = (source) => /node_modules\/((?:@[^/]+\/)?[^/]+)\/(?!.*node_modules\/)/.exec(source)?.[1]
  // Our own sources must ship as files. Only another package's may be held in the map.
  const leadsToSources = (path, { sources, sourcesContent = [] }) =>
    sources.every(
      (source, index) =>
        !isAbsolute(source) && (packageOf(source) ? sourcesContent[index] : paths.includes(join(dirname(path), source)))
    )
  // The bundler's own few lines, and its chunks that only pass on exports, come from no source.
  const isGlue = (path) =>
    /\/dist\/(bin|library)\//.test(path) &&
    (path.endsWith("/rolldown-runtime.js") ||
      /^((import |(import|export) \{[\w$, ]*\} from )"[^"]+";\n|export \{[\w$, ]*\};\n)+$/.test(read(path)))
  const built = named(/\/dist\/.*\.(js|ts)$/)
    .filter((path) => !isGlue(path))
    .map((path) => ({ path, map: mapOf(path) }))
  none(
    "Has no map to a source that ships",
    built.filter(({ path, map }) => !map || !leadsToSources(path, map)).map(({ path }) => path)
  )

  const bundled = new Set(built.flatMap(({ map }) => map.sources.flatMap((source) => packageOf(source) ?? [])))
  none(
    "Is bundled without its licence",
    [...bundled].filter((name) => !paths.includes(`packages/node/dist/bin/licences/${name}/LICENSE`))
  )

  // The tests do not ship, so a link to one of them works only in the repository.
  none(
    "Linked to, but does not ship",
    named(/\.md$/)
      .flatMap((page) => linksOf(read(page)).map((target) => join(folder, dirname(page), target)))
      .filter((target) => !existsSync(target))
      .map((target) => relative(folder, target))
      .filter((target) => !/^(packages\/[^/]+\/)?test\//.test(target))
  )
}
