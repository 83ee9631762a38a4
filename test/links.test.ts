import { existsSync, readdirSync, readFileSync } from "node:fs"
import { expect, it } from "vitest"

const root = new URL("..", import.meta.url)
const pages = ["README.md", "CONTRIBUTING.md", ...readdirSync(new URL("docs", root)).map((name) => `docs/${name}`)]

const proseOf = (url: URL) => readFileSync(url, "utf8").replaceAll(/^ *```[^]*?^ *```/gm, "")
const targetsOf = (url: URL) =>
  [...proseOf(url).matchAll(/\]\(([^)\s]+)\)/g)]
    .map(([, target]) => target!)
    .filter((target) => !/^https?:/.test(target))

/** As GitHub names them. */
const anchorsOf = (url: URL) =>
  [...proseOf(url).matchAll(/^#+ (.+)/gm)].map(
    ([, heading]) =>
      `#${heading!
        .toLowerCase()
        .replaceAll(/[^\w -]/g, "")
        .replaceAll(" ", "-")}`
  )

it.for(pages)("every link in %s leads to a file, and to a heading if it names one", (page) => {
  const from = new URL(page, root)
  const broken = targetsOf(from).filter((target) => {
    const to = new URL(target, from)
    return !existsSync(to) || (to.hash !== "" && !anchorsOf(to).includes(to.hash))
  })
  expect(broken).toEqual([])
})

it("the README links to every page", () => {
  expect(targetsOf(new URL("README.md", root))).toEqual(expect.arrayContaining(pages.slice(1)))
})
