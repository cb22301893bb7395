// Numbers and messages as binary formats write them.

/** Unsigned LEB128, of any size. */
export function varint(number) {
  const bytes = [];
  let rest = BigInt(number);
  for (; rest > 127n; rest >>= 7n) bytes.push(Number(rest & 127n) | 128);
  return Buffer.from([...bytes, Number(rest)]);
}

/** Protobuf from an object whose keys are field numbers. An array repeats its field. */
export function message(fields) {
  const encode = (id, value) => {
    if (typeof value === 'number') return [varint(id << 3), varint(value)];
    const body = value.constructor === Object ? message(value) : Buffer.from(value);
    return [varint((id << 3) | 2), varint(body.length), body];
  };
  return Buffer.concat(
    Object.entries(fields).flatMap(([id, values]) => [values].flat().flatMap((v) => encode(id, v))),
  );
}
