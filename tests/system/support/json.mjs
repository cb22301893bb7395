// JSON that keeps every digit: a double cannot hold nanoseconds at epoch scale, nor an int64.

/** A JSON number, as its text. */
export class Exact {
  constructor(text) {
    this.text = String(text);
  }
  toString() {
    return this.text;
  }
  toJSON() {
    return { $exact: this.text };
  }
}

export const stringify = (value, indent) =>
  JSON.stringify(value, null, indent).replace(/\{\s*"\$exact": ?"([^"]*)"\s*\}/g, '$1');

const TOO_LONG_FOR_A_DOUBLE = /[\d.]{16}/;
const STRING_OR_NUMBER = /"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*/g;

/** Like JSON.parse, but a number that a double might round becomes an Exact. */
export function parse(text) {
  if (!TOO_LONG_FOR_A_DOUBLE.test(text)) return JSON.parse(text);
  const marked = text.replace(STRING_OR_NUMBER, (token) =>
    token[0] !== '"' && TOO_LONG_FOR_A_DOUBLE.test(token) ? `{"$exact":"${token}"}` : token,
  );
  return JSON.parse(marked, (_, value) => (value?.$exact ? new Exact(value.$exact) : value));
}
