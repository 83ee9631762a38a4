// What fills a large message. Each takes about so many bytes as JSON in UTF-8.
export const MB = 1_000_000

// A text is decoded from bytes, because `repeat` gives a rope that takes next to no memory.
const image = (bytes) => Buffer.alloc(bytes, "aW1hZ2Ug").toString()

const cyrillic = (bytes) => Buffer.alloc(bytes, "ж").toString()

/** The heaviest text of its size: one character makes all the others take two bytes. */
const mixed = (bytes) => Buffer.alloc(bytes, "a").fill("€", 0, 3).toString()

const objects = (bytes) => Array(Math.floor(bytes / 3)).fill({})

const rows = (bytes) =>
  Array.from({ length: bytes / 100 }, (_, index) => ({
    id: 100_000 + index,
    name: `Customer ${100_000 + index}`,
    email: `c${100_000 + index}@example.com`,
    balance: 100.25 + (index % 900),
    active: true
  }))

const kinds = { image, cyrillic, mixed, objects, rows }

export const make = (kind, bytes) => kinds[kind](bytes)
