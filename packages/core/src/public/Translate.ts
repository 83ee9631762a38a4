/** What users see of translation: all that a server needs to answer a request. */
export { description, handlerError, result } from "../protocol/translate/Translate.ts"
