// Makes pprof profiles and reads them, without traced's code.

import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { gunzipSync } from 'node:zlib';
import { ROOT } from './paths.mjs';
import { Cursor } from './protobuf.mjs';
import { message, varint } from './wire.mjs';

const packed = (numbers) =>
  Buffer.concat(numbers.map((n) => varint(BigInt.asUintN(64, BigInt(n)))));

/**
 * `types` are such as 'cpu/nanoseconds'. A row is `[stack, values, labels]`, and its stack is a list
 * of locations from the root: a name, names joined by '>' that are inlined, or an address.
 * `more` gives further fields, and is called with a function that numbers strings. `copies`
 * repeats the rows.
 */
export function pprofOf(types, rows, options = {}) {
  const { more = () => ({}), idOf = (n) => n, packs = true, copies = 1 } = options;
  const numberIn = (map) => (key) => map.get(key) ?? map.set(key, map.size + 1).size;
  const [strings, functions, locations] = [new Map(), new Map(), new Map()];
  const [text, functionId, locationId] = [strings, functions, locations].map(numberIn);
  const numbers = packs ? packed : (list) => list;
  const body = {
    1: types.map((type) => type.split('/').map(text)).map(([name, unit]) => ({ 1: name, 2: unit })),
    2: rows.map(([stack, values, labels = {}]) =>
      message({
        1: numbers(stack.map((location) => idOf(locationId(location))).reverse()),
        2: numbers(values),
        3: Object.entries(labels).map(([key, value]) =>
          typeof value === 'number' ? { 1: text(key), 3: value } : { 1: text(key), 2: text(value) },
        ),
      }),
    ),
    3: { 1: 1, 2: 0x400000, 3: 0x500000, 4: 0x1000, 5: text('/opt/libapp.so') },
    4: [...locations].map(([location, id]) => {
      if (typeof location === 'number') return { 1: idOf(id), 2: 1, 3: location };
      const names = location.split('>').reverse();
      return { 1: idOf(id), 2: 1, 4: names.map((name) => ({ 1: idOf(functionId(name)), 2: id })) };
    }),
    5: [...functions].map(([name, id]) => ({ 1: idOf(id), 2: text(name), 4: text('a.go'), 5: 7 })),
    ...more(text),
  };
  const repeats = copies > 1 ? Array(copies - 1).fill(message({ 2: body[2] })) : [];
  return Buffer.concat([message(body), ...repeats, message({ 6: ['', ...strings.keys()] })]);
}

/** A list of the values of each field, by its number. */
function decode(bytes) {
  const fields = Array.from({ length: 16 }, () => []);
  for (const cursor = new Cursor(bytes); cursor.at < bytes.length;) {
    const [tag, value] = [Number(cursor.varint()), Number(cursor.varint())];
    fields[tag >> 3].push(tag & 7 ? cursor.take(value) : value);
  }
  return fields;
}

function unpack([bytes]) {
  const numbers = [];
  for (const cursor = new Cursor(bytes); cursor.at < bytes.length;) {
    numbers.push(Number(cursor.varint()));
  }
  return numbers;
}

/** A gzipped profile's types, default type and functions, and its rows as pprofOf() takes them. */
export function readPprof(file) {
  const profile = decode(gunzipSync(fs.readFileSync(file)));
  const text = ([index = 0]) => profile[6][index].toString();
  const byId = (field) => new Map(profile[field].map(decode).map((item) => [item[1][0], item]));
  const [locations, functions] = [byId(4), byId(5)];
  const namesAt = (id) =>
    locations.get(id)[4].map((line) => text(functions.get(decode(line)[1][0])[2]));
  const labelOf = (label) => [text(label[1]), label[2].length ? text(label[2]) : label[3][0]];
  return {
    types: profile[1].map(decode).map((type) => `${text(type[1])}/${text(type[2])}`),
    defaultType: text(profile[14]),
    functions: [...functions.values()].map((f) => `${text(f[2])} ${text(f[4])}:${f[5][0] ?? 0}`),
    rows: profile[2]
      .map(decode)
      .map((row) => [
        unpack(row[1]).flatMap(namesAt).reverse(),
        unpack(row[2]),
        Object.fromEntries(row[3].map(decode).map(labelOf)),
      ]),
  };
}

const find = (name) =>
  [...process.env.PATH.split(':'), path.join(ROOT, 'build/tools/go/bin')]
    .map((dir) => path.join(dir, name))
    .find((file) => fs.existsSync(file));

/** The path of the real pprof, if it or Go is installed. */
export function realPprof() {
  const env = { ...process.env, GOTOOLCHAIN: 'local', GOPROXY: 'off', GOTELEMETRY: 'off' };
  const go = find('go');
  return (
    find('pprof') ?? (go && execFileSync(go, ['tool', '-n', 'pprof'], { env }).toString().trim())
  );
}

/** What `pprof -top` says: a Map from each function to its self and total value. */
export function topIn(pprof, file, unit, ...options) {
  const args = ['-top', '-symbolize=none', '-nodefraction=0', `-unit=${unit}`, ...options, file];
  const rows = execFileSync(pprof, args)
    .toString()
    .matchAll(/^ *(\d+)\w* +\S+% +\S+% +(\d+)\w* +\S+% +(.*?)(?: \((?:partial-)?inline\))?$/gm);
  return new Map([...rows].map(([, self, total, name]) => [name, { self: +self, total: +total }]));
}
