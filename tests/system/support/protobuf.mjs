// Just enough protobuf to talk to Perfetto's trace processor.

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

/** Every length-delimited field numbered `id` in `messages`. */
export function fields(messages, id) {
  const found = [];
  for (const message of messages) {
    for (const cursor = new Cursor(message); cursor.at < message.length;) {
      const tag = Number(cursor.varint());
      const wireType = tag & 7;
      if (wireType === 0) cursor.varint();
      else if (wireType !== 2) cursor.take(wireType === 1 ? 8 : 4);
      else {
        const body = cursor.take(Number(cursor.varint()));
        if (tag >> 3 === id) found.push(body);
      }
    }
  }
  return found;
}
