/** The package's version. It is not read from package.json, which a user's bundle does not have. */
export const version = "0.1.0"

/** Sent unless the user gives another, because firewalls refuse requests that have none. */
export const userAgent = `mcp-negotiate/${version}`
