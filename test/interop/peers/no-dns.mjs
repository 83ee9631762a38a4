// For `node --import`. It ends a process that looks up a name, before the question leaves the machine.
import dns from "node:dns"
import { syncBuiltinESMExports } from "node:module"
import { isIP } from "node:net"

for (const api of [dns, dns.promises]) {
  const { lookup } = api
  api.lookup = (name, ...rest) => {
    if (isIP(name)) return lookup(name, ...rest)
    console.error(`${name} was looked up, though only the proxy knows it.`)
    process.exit(70)
  }
}
syncBuiltinESMExports()
