/** Calls back with each line of a stream. Unlike `readline`, it is quick on a line of many megabytes. */
export const eachLine = (stream, onLine) => {
  let pieces = []
  stream.on("data", (chunk) => {
    for (let end; (end = chunk.indexOf(10)) >= 0; chunk = chunk.subarray(end + 1)) {
      onLine(Buffer.concat([...pieces, chunk.subarray(0, end)]).toString())
      pieces = []
    }
    if (chunk.length > 0) pieces.push(chunk)
  })
  stream.on("end", () => pieces.length > 0 && onLine(Buffer.concat(pieces).toString()))
}
