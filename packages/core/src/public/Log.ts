export { error, escape, warning } from "../runtime/Log.ts"
