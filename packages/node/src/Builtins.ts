/**
 * Node's modules that are slow to load, for when they are used. An `import` would also read each of a module's getters,
 * and those of `node:http` load all of undici.
 */
import type * as Http from "node:http"
import type * as Https from "node:https"
import type * as Zlib from "node:zlib"

export const http = (): typeof Http => process.getBuiltinModule("node:http")

export const https = (): typeof Https => process.getBuiltinModule("node:https")

export const zlib = (): typeof Zlib => process.getBuiltinModule("node:zlib")
