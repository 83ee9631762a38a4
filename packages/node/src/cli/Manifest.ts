export { version } from "../Version.ts"
