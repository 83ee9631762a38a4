/** What users see of the wording of a client's messages. */
export { initialize, legacyHeaders, notification, paramHeaders, postHeaders, request } from "../protocol/Wording.ts"
export type { Identity, Terms } from "../protocol/Wording.ts"
