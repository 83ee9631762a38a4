// A released TypeScript client, as `check-client` starts one. Usage: node checked-client.mjs NAME URL|EXECUTABLE
import { clients } from "../Clients.mjs"

const [name, target] = process.argv.slice(2)
const server = URL.canParse(target) ? { transport: "http", url: target } : { transport: "stdio", command: [target] }
const client = await clients.find((it) => it.name === name).connect(server)
try {
  await client.callTool({ name: "echo", arguments: { text: "marco" } })
} finally {
  await client.close()
}
