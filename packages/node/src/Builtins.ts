/**
 * Node's modules that are slow to load, for when they are used. An `import` would also read each of a module's getters,
 * and those of `node:http` load all of undici.
 */
import type * as ChildProcess from "node:child_process"
import type * as Crypto from "node:crypto"
import type * as Fs from "node:fs"
import type * as Http from "node:http"
import type * as Https from "node:https"
import type * as Zlib from "node:zlib"

export const childProcess = (): typeof ChildProcess => process.getBuiltinModule("node:child_process")

export const crypto = (): typeof Crypto => process.getBuiltinModule("node:crypto")

export const fs = (): typeof Fs => process.getBuiltinModule("node:fs")

export const files = (): typeof Fs.promises => fs().promises

export const http = (): typeof Http => process.getBuiltinModule("node:http")

export const https = (): typeof Https => process.getBuiltinModule("node:https")

export const zlib = (): typeof Zlib => process.getBuiltinModule("node:zlib")
