import { BlockList, isIP } from "node:net"

// A connection to the unspecified address reaches this machine too. A `BlockList` also matches IPv4 mapped into IPv6.
const addresses = new BlockList()
addresses.addSubnet("127.0.0.0", 8)
addresses.addAddress("0.0.0.0")
addresses.addSubnet("::", 127, "ipv6")

/** Whether a URL's hostname, or a bare address, is an address in the list. A name is in none. */
export const isAmong = (list: BlockList, hostname: string): boolean => {
  const host = hostname.replace(/^\[(.*)\]$/, "$1")
  const family = isIP(host)
  return family !== 0 && list.check(host, family === 4 ? "ipv4" : "ipv6")
}

/** Whether it stands for this machine. No name is looked up. */
export const isLoopback = (hostname: string): boolean =>
  /(^|\.)localhost\.?$/i.test(hostname) || isAmong(addresses, hostname)
