/**
 * Node's modules that are slow to load, for when they are used. An `import` would also read each of a module's getters,
 * and those of `node:http` load all of undici.
 */
import type * as ChildProcess from "node:child_process"
import type * as Crypto from "node:crypto"
import type * as Fs from "node:fs"
import type * as Http from "node:http"
import type * as Https from "node:https"
import type Module from "node:module"
import type * as Url from "node:url"
import type * as Zlib from "node:zlib"

export const childProcess = (): typeof ChildProcess => process.getBuiltinModule("node:child_process")

export const crypto = (): typeof Crypto => process.getBuiltinModule("node:crypto")

export const fs = (): typeof Fs => process.getBuiltinModule("node:fs")

export const files = (): typeof Fs.promises => fs().promises

export const http = (): typeof Http => process.getBuiltinModule("node:http")

export const https = (): typeof Https => process.getBuiltinModule("node:https")

export const modules = (): typeof Module => process.getBuiltinModule("node:module")

export const url = (): typeof Url => process.getBuiltinModule("node:url")

export const zlib = (): typeof Zlib => process.getBuiltinModule("node:zlib")
