// Just enough protobuf to talk to Perfetto's trace processor, and to decode its files.

function varint(n) {
  const bytes = [];
  for (; n > 127; n >>>= 7) bytes.push((n & 127) | 128);
  return Buffer.from([...bytes, n]);
}

export const intField = (id, n) => Buffer.concat([varint(id << 3), varint(n)]);
export const bytesField = (id, bytes) =>
  Buffer.concat([varint((id << 3) | 2), varint(bytes.length), bytes]);

export class Cursor {
  at = 0;

  constructor(bytes) {
    this.bytes = bytes;
  }

  take(count) {
    return this.bytes.subarray(this.at, (this.at += count));
  }

  varint() {
    for (let value = 0n, shift = 0n; ; shift += 7n) {
      const byte = this.bytes[this.at++];
      value |= BigInt(byte & 127) << shift;
      if (byte < 128) return value;
    }
  }
}

/** A message's fields by number. A varint is a BigInt, and all else is bytes. */
export function decode(bytes = Buffer.alloc(0)) {
  const found = new Map();
  for (const cursor = new Cursor(bytes); cursor.at < bytes.length;) {
    const tag = Number(cursor.varint());
    const wireType = tag & 7;
    const size = wireType === 2 ? Number(cursor.varint()) : wireType === 1 ? 8 : 4;
    if (!found.has(tag >> 3)) found.set(tag >> 3, []);
    found.get(tag >> 3).push(wireType === 0 ? cursor.varint() : cursor.take(size));
  }
  const all = (id) => found.get(id) ?? [];
  return {
    all,
    has: (id) => found.has(id),
    get: (id) => found.get(id)?.at(-1),
    message: (id) => decode(found.get(id)?.at(-1)),
    messages: (id) => all(id).map((item) => decode(item)),
  };
}

/** Every field numbered `id` in `messages`. */
export const fields = (messages, id) => messages.flatMap((message) => decode(message).all(id));
