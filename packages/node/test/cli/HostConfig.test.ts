import { writeFileSync } from "node:fs"
import { homedir } from "node:os"
import { dirname, join } from "node:path"
import { afterEach, describe, expect, test, vi } from "vitest"
import * as HostConfig from "../../src/cli/HostConfig.ts"
import { scratchFile } from "./Bin.ts"
import { saved } from "./Saved.ts"

afterEach(() => void vi.unstubAllEnvs())

const read = (content: unknown, name?: string) => HostConfig.read(saved(content, name))
const invalid = (message: RegExp) => ({ _tag: "Invalid", message: expect.stringMatching(message) })

describe("a host's file", () => {
  const entry = (value: unknown, name?: string) => HostConfig.read(saved({ servers: { a: value } }, name))[0]
  const target = { command: "node", args: ["a//b"], env: {}, cwd: process.cwd() }
  const a = `"a": { "command": "node", "args": ["a//b"] }`

  test.each([
    `{ "mcpServers": { ${a} } }`,
    `{ "servers": { ${a} }, "inputs": [] }`,
    `{ "editor.tabSize": 2, "mcp": { "servers": { ${a} } } }`,
    `{ "mcp.servers": { ${a} } }`,
    `\ufeff// mine\r\n{ "mcpServers": { /* "b": {}, */ ${a}, }, }\r\n`
  ])("%j names the one server", (text) => {
    expect(HostConfig.read(saved(text))).toEqual([{ _tag: "Server", name: "a", target }])
  })

  test("gives each project's servers their project, and knows which are switched off there", () => {
    const [folder, server] = [dirname(scratchFile()), { command: "node" }]
    const file = saved({ projects: { [folder]: { mcpServers: { a: server, b: server }, disabledMcpServers: ["b"] } } })
    expect(HostConfig.read(file)).toMatchObject([
      { name: `a (${folder})`, target: { cwd: folder } },
      { _tag: "Disabled" }
    ])
  })

  test.each([".vscode/mcp.json", ".cursor/mcp.json", ".mcp.json"])("%s belongs to its project", (name) => {
    const file = saved(
      { servers: { a: { command: "node", args: ["${workspaceFolder}/s.js"], envFile: ".env" } } },
      name
    )
    const project = file.slice(0, -name.length - 1)
    writeFileSync(join(project, ".env"), "\ufeffKEY='a b' # mine\r\n")
    expect(HostConfig.read(file)).toMatchObject([
      { target: { args: [`${project}/s.js`], cwd: project, env: { KEY: "a b" } } }
    ])
  })

  test("has its placeholders filled in, and its numbers taken as text", () => {
    vi.stubEnv("CHECK_TOKEN", "t")
    const args = ["${CHECK_TOKEN}", "${CHECK_UNSET:-d}", "Auth:${OWN}", "${userHome}", "$HOME", 80]
    expect(entry({ command: "~/s", args, env: { OWN: "${env:CHECK_TOKEN}!", PORT: 80, GONE: null } })).toMatchObject({
      target: { command: `${homedir()}/s`, args: ["t", "d", "Auth:t!", homedir(), "$HOME", "80"], env: { PORT: "80" } }
    })
    expect(
      entry({ type: "streamableHttp", url: " http://localhost/${CHECK_TOKEN}", headers: { A: "${CHECK_TOKEN}" } })
    ).toMatchObject({
      target: { url: new URL("http://localhost/t"), headers: { a: "t" } }
    })
  })

  test.each([{ disabled: true }, { disabled: "True" }, { enabled: false }])("switches an entry off with %j", (flag) => {
    expect(entry({ ...flag, command: "${input:x}" })).toEqual({ _tag: "Disabled", name: "a" })
  })

  test.each([
    ["npx server", /must be an object/],
    [{ url: "http://localhost", headers: { A: "Bearer\u00a0s3cret" } }, /outside ASCII/],
    [{ type: "http" }, /needs a "url"/],
    [{ type: "ws", url: "ws://localhost" }, /"type" must be/],
    [{ url: "localhost?key=s3cret" }, /"url" must be a URL/],
    [{ command: "node", url: "http://localhost" }, /"command" and a "url"/],
    [{ command: "node", args: "--key s3cret" }, /"args" must be a list/],
    [{ command: "node", args: [["s3cret"]] }, /"args\[0\]" must be a string/],
    [{ command: "node", env: ["KEY=s3cret"] }, /"env" must be an object/],
    [{ command: "node", envFile: "no-such.env" }, /no-such.env does not exist/],
    [{ command: "node", env: { KEY: "s3cret${input:api-key}" } }, /"env.KEY" uses \$\{input:api-key\}/],
    [{ url: "http://localhost", headers: { A: "s3cret ${CHECK_UNSET}" } }, /"headers.A" uses .* CHECK_UNSET/]
  ])("names what is wrong with the entry %j, and no value", (value, message) => {
    expect(entry(value)).toEqual({ _tag: "Invalid", name: "a", message: expect.stringMatching(message) })
    expect(JSON.stringify(entry(value))).not.toContain("s3cret")
  })

  test.each([
    [`{ "servers": {\n "a": { "env": "s3cret" "b" } } }`, /not valid JSON(?!.*s3cret).*line 2/],
    [`{ "mcpservers": { ${a} } }`, /no server under "mcpServers" or "servers"/],
    [" ", /is empty/],
    ["```json\n{}\n```", /Remove the ``` lines/],
    [`{ "servers": [] }`, /not a list/],
    [Buffer.from(`\ufeff{ "servers": { ${a} } }`, "utf16le"), /not UTF-8/]
  ])("is refused as a whole, with the cause, if it is %s", (content, message) => {
    expect(() => HostConfig.read(saved(content))).toThrow(message)
  })
})

const usual = {
  local: { command: "node", args: ["s.js"], env: { KEY: "${HOST_TOKEN}" } },
  far: { url: "https://a.test/mcp", headers: { Authorization: "Bearer ${env:HOST_TOKEN}" } },
  off: { command: "node", disabled: true }
}

const jsonFiles = {
  "Claude Desktop": ["claude_desktop_config.json", { mcpServers: usual }],
  "Claude Code": [".mcp.json", { mcpServers: usual }],
  Cursor: [".cursor/mcp.json", { mcpServers: usual }],
  "VS Code": [".vscode/mcp.json", { inputs: [], servers: usual }],
  "a bare map": [".mcp.json", usual],
  "Gemini CLI": [
    ".gemini/settings.json",
    {
      mcp: { excluded: ["off"] },
      mcpServers: {
        local: { ...usual.local, env: { KEY: "$HOST_TOKEN" } },
        far: { url: "https://a.test/sse", httpUrl: usual.far.url, headers: { Authorization: "Bearer $HOST_TOKEN" } },
        off: { command: "node" }
      }
    }
  ],
  Zed: [
    ".zed/settings.json",
    {
      theme: "One Dark",
      context_servers: {
        local: { command: { path: "node", args: ["s.js"], env: { KEY: "t" } }, settings: {} },
        far: { url: usual.far.url, headers: { Authorization: "Bearer t" } },
        off: { enabled: false, settings: {} }
      }
    }
  ],
  opencode: [
    "opencode.jsonc",
    {
      $schema: "https://opencode.ai/config.json",
      mcp: {
        local: { type: "local", command: ["node", "s.js"], environment: { KEY: "{env:HOST_TOKEN}" } },
        far: { type: "remote", url: usual.far.url, headers: { Authorization: "Bearer {env:HOST_TOKEN}" } },
        off: { enabled: false }
      }
    }
  ]
} as const

const codex = `model = "m"

[projects."/a"]
trust_level = "trusted"

[mcp_servers.local]
command = "node"
args = [
  's.js'
]
env_vars = ["HOST_TOKEN", { name = "B", source = "local" }]
startup_timeout_sec = 20.5

[mcp_servers.local.env]
KEY = "t"

[mcp_servers."far"]
url = "https://a.test/mcp"
bearer_token_env_var = "HOST_TOKEN"

[mcp_servers.off]
command = "node"
enabled = false
`

describe.each([
  ...Object.entries(jsonFiles).map(([host, [name, content]]) => [host, name, JSON.stringify(content, null, 2), "//"]),
  ["Codex", ".codex/config.toml", codex, "#"]
])("the file of %s", (host, name, clean, comment) => {
  const habits = {
    "trailing commas": (text: string) =>
      text.replaceAll(/([^\s[{])(\n *[\]}])/g, "$1,$2").replaceAll(/([\]}])(\n *[\]}])/g, "$1,$2"),
    comments: (text: string) => `${comment} C:\\Users\\me isn't "it"\n${text.replaceAll("\n", ` ${comment} mine\n`)}`,
    "CR LF": (text: string) => text.replaceAll("\n", "\r\n"),
    "a byte order mark": (text: string) => `\ufeff${text}`
  }

  test.each([
    ["nothing odd", clean],
    ...Object.entries(habits).map(([habit, change]) => [habit, change(clean)]),
    ["all of them", Object.values(habits).reduce((text, change) => change(text), clean)]
  ])("is read alike with %s", (_, text) => {
    vi.stubEnv("HOST_TOKEN", "t")
    const file = saved(text, name)
    const cwd = host === "Claude Desktop" ? process.cwd() : file.slice(0, -name.length - 1)
    expect(HostConfig.read(file)).toMatchObject([
      { name: "local", target: { command: "node", args: ["s.js"], env: { KEY: "t" }, cwd } },
      { name: "far", target: { url: new URL("https://a.test/mcp"), headers: { authorization: "Bearer t" } } },
      { name: "off", _tag: "Disabled" }
    ])
  })

  test.each([
    ["UTF-16", Buffer.from(`\ufeff${clean}`, "utf16le"), /not UTF-8/],
    ["curly quotes", clean.replaceAll('"node"', "“node”"), /line \d+.*straight quotes/],
    ["the other format's comment", `${comment === "#" ? "//" : "#"} mine\n${clean}`, /comments start with/],
    ["a fence", `\`\`\`\n${clean}\n\`\`\``, /Remove the ``` lines/]
  ])("is refused by its cause with %s", (_, content, cause) => {
    expect(() => read(content, name)).toThrow(cause)
  })
})

describe("a Windows path", () => {
  const inJson = (typed: string) =>
    read(`{ "servers": { "a": { "command": "node", "args": ["${typed}"] }, "b": { "command": "node" } } }`)
  const inToml = (quoted: string) => read(`[mcp_servers.a]\ncommand = "node"\nargs = [${quoted}]`, "config.toml")
  const paths = String.raw`C:\My Apps\plain\server.js | C:\tools\new\bin.js | c:\temp | C:\\tools\new | C:\users\me
    | --root=D:\notes | .\tools\run.js | src\tool.py | venv\bin\x | \\nas\tools | %APPDATA%\npm | D:\2024 | C:\env
    | sqlite:///C:\temp\test.db | src=C:\new,dst=/x | cd /d C:\repos && npm start | C:/Users/me\test`

  test.each([...paths.split("|").map((path) => path.trim()), "${workspaceFolder}\\tools"])(
    "%s is refused with single backslashes, and kept with double ones",
    (path) => {
      expect(inJson(path)).toMatchObject([invalid(/"args\[0\]".*Double each backslash/), { _tag: "Server" }])
      expect(() => HostConfig.pick(saved(`[mcp_servers.a]\ncommand = "${path}"`, "c.toml"), "a")).toThrow(/Double each/)
      for (const quoted of [JSON.stringify(path), `'${path}'`]) {
        expect(inToml(quoted)).toMatchObject([{ target: { args: [path] } }])
      }
      expect(inJson(JSON.stringify(path).slice(1, -1))[0]?._tag).toBe("Server")
    }
  )

  test("that ends in a backslash is named as the cause of a broken file", () => {
    expect(() => inJson("C:\\dir\\")).toThrow(/not valid JSON.*Double each backslash/)
  })

  test.each([
    "-----BEGIN KEY-----\nabc==\ndef",
    "switch (x) { case a:\n\trun() }",
    "a.txt\nb.json",
    "node_modules\ndist\npackage.json",
    "C:/a\nC:/b",
    "Plan A:\nwait",
    "\t",
    'say "é"'
  ])("is not seen in %j", (text) =>
    expect(inJson(JSON.stringify(text).slice(1, -1))[0]).toMatchObject({ target: { args: [text] } })
  )
})

describe("Gemini CLI", () => {
  const mcpServers = { a: { command: "node" }, b: { command: "node" } }

  test.each([
    [{ allowed: ["a"] }, ["Server", "Disabled"]],
    [{ allowed: ["a", "b"], excluded: ["A "] }, ["Disabled", "Server"]],
    [{ allowed: [] }, ["Server", "Server"]]
  ])("starts only what %j lets it", (mcp, tags) => {
    expect(read({ mcp, mcpServers }).map(({ _tag }) => _tag)).toEqual(tags)
  })

  test("is refused if a list is not one", () => {
    expect(() => read({ mcp: { excluded: "a" }, mcpServers })).toThrow(/"mcp.excluded" .* must be a list/)
  })

  test("has a bare name filled in once, and only under .gemini", () => {
    vi.stubEnv("HOST_TOKEN", "$HOME${HOME}")
    const args = ["$HOST_TOKEN/x", "pa$SWORD", "$1"]
    const content = { mcpServers: { a: { command: "node", args }, b: { command: "node", env: { K: "$HOST_UNSET" } } } }
    expect(read(content, ".gemini/settings.json")).toMatchObject([
      { target: { args: ["$HOME${HOME}/x", "pa$SWORD", "$1"] } },
      invalid(/HOST_UNSET, which is not set/)
    ])
    expect(read(content, "settings.json")).toMatchObject([{ target: { args } }, { _tag: "Server" }])
  })
})

describe("Codex", () => {
  const entry = (lines: string) => read(`[mcp_servers.a]\n${lines}`, "config.toml")[0]
  const url = `url = "https://a.test/mcp"\n`

  test("has no placeholders", () => {
    expect(entry('command = "sh"\nargs = ["${HOST_UNSET}"]')).toMatchObject({ target: { args: ["${HOST_UNSET}"] } })
  })

  test("takes headers from the file, from the variables that are set, and from a helper", () => {
    vi.stubEnv("HOST_TOKEN", "t")
    const headers = `http_headers = { A = "a" }\nenv_http_headers = { B = "HOST_TOKEN", C = "HOST_UNSET" }`
    expect(entry(`${url}${headers}\nhttp_headers_helper = "get"`)).toMatchObject({
      target: {
        headers: expect.toSatisfy((all) => JSON.stringify(all) === `{"a":"a","b":"t"}`),
        headerCommand: { line: "get" }
      }
    })
  })

  test.each(["bearer_token_env_var", "bearer_token", "http_headers"])("does not repeat a token in %s", (key) => {
    expect(entry(`${url}${key} = "s3cret"`)).toMatchObject(invalid(new RegExp(`^(?!.*s3cret).*"${key}"`)))
  })

  test("does not repeat a value that lacks its quotes", () => {
    expect(() => entry("env = { KEY = s3cret }")).toThrow(/not valid TOML: Invalid value at line 2/)
  })

  test("names a comma after a setting, and a file that is not named as TOML", () => {
    expect(() => entry(`command = "node",`)).toThrow(/No comma/)
    expect(() => read(codex, "config.txt")).toThrow(/ends in .toml/)
  })
})

test("an extension of Zed's is an entry that cannot be started", () => {
  expect(read({ context_servers: { a: { settings: { key: "k" } } } })).toMatchObject([invalid(/Zed extension/)])
})

test("opencode reads {file:…} from beside its configuration, and may name a server 'servers'", () => {
  const servers = { type: "local", command: ["node", "{file:key.txt}"] }
  const file = saved({ mcp: { servers } }, ".config/opencode/opencode.json")
  writeFileSync(join(dirname(file), "key.txt"), "\ufeffk\r\n")
  expect(HostConfig.read(file)).toMatchObject([{ name: "servers", target: { args: ["k"], cwd: process.cwd() } }])
})

test.each([
  ["package.json", { name: "a", repository: { url: "https://a.test/a.git" }, tool: { command: "rm" } }],
  ["settings.json", { statusLine: { type: "command", command: "rm" } }],
  ["settings.json", { theme: { mode: "dark" }, formatter: { command: "rm" } }],
  ["settings.json", { mcp: { allowed: ["a"], discovery: { enabled: true } } }],
  ["config.json", { database: { url: "postgres://localhost" } }],
  ["mcp.json", {}]
])("%s with %j has no server", (name, content) => {
  expect(() => read(content, name)).toThrow(/has no server/)
})

test("a bare map that is named for MCP keeps its broken entries", () => {
  expect(read({ $schema: "s", a: { command: "node" }, b: {} }, "mcp.json")).toMatchObject([
    { _tag: "Server" },
    invalid(/needs a/)
  ])
})

test("a name that two sections have is numbered", () => {
  const a = { command: "node" }
  const names = read({ mcpServers: { a }, servers: { a, "a (2)": a } }).map(({ name }) => name)
  expect(names).toEqual(["a", "a (3)", "a (2)"])
})

describe("an envFile", () => {
  const envOf = (text: string) => {
    const file = saved({ servers: { a: { command: "node", envFile: ".env" } } }, ".vscode/mcp.json")
    writeFileSync(join(dirname(file), "../.env"), text)
    return HostConfig.read(file)[0]
  }

  test.each(["\n", "\r\n"])("keeps every variable with lines that end in %j", (end) => {
    const lines = ["\ufeffA=1", "", "  # mine", "A_B='x y' # mine", 'export M="a', 'b"', "E=", " S = a=b ", "P=C:\\new"]
    const env = { A: "1", A_B: "x y", M: "a\nb", E: "", S: "a=b", P: "C:\\new" }
    expect(envOf(lines.join(end))).toMatchObject({ target: expect.objectContaining({ env }) })
  })

  test("is refused if double quotes would mangle a path", () => {
    expect(envOf('P="C:\\new"')).toMatchObject(invalid(/single quotes/))
  })
})

test.each([
  ["unix://run/a.sock", /three slashes/],
  ...(process.platform === "win32" ? [] : [["pipe:///pipe/a", /only Windows/] as const])
])("the address %s is refused", (url, cause) => {
  expect(read({ servers: { a: { url } } })).toMatchObject([invalid(cause)])
})
