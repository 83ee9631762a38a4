/** What users see of verbatim JSON. */
export { parse, stringify } from "../protocol/Verbatim.ts"
