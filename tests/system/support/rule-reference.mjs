// Applies rules in the plainest way: one after the other, each to a whole list of items.
//
// An item is `{ kind, pid, tid, process, thread, ts }` and those of `name`, `cat`, `dur`, `args`,
// `id` and `frames` that its kind has. A condition is `{ text, holds(item) }`, where `holds` gives
// true, false, or undefined for unknown.

const NEVER_HAS = {
  slice: ['frame'],
  instant: ['dur', 'frame'],
  counter: ['dur', 'args', 'frame'],
  sample: ['name', 'cat', 'dur', 'args'],
};

function valuesOf(item, [field, ...keys]) {
  if (field === 'cat') return (item.cat ?? '').split(',');
  if (field === 'frame') return item.frames;
  if (field === 'kind') return item.id ? [item.kind, 'async'] : [item.kind];
  const value = keys.reduce((object, key) => object?.[key], item[field]);
  return value === undefined ? [] : [value];
}

/** Holds if `accepts` any of the field's values. `rest` is how that is written after the field. */
export function comparison(field, rest, accepts) {
  const path = field.split('.');
  const holds = (item) =>
    NEVER_HAS[item.kind].includes(path[0]) ? undefined : valuesOf(item, path).some(accepts);
  return { text: `${field} ${rest}`, holds };
}

export const negation = ({ holds }, text) => ({
  text,
  holds: (item) => (holds(item) === undefined ? undefined : !holds(item)),
});

export function junction(word, operands) {
  const decisive = word === 'or';
  const holds = (item) => {
    const truths = operands.map((operand) => operand.holds(item));
    if (truths.includes(decisive)) return decisive;
    return truths.includes(undefined) ? undefined : !decisive;
  };
  return { text: `(${operands.map(({ text }) => text).join(` ${word} `)})`, holds };
}

function contains(root, item) {
  if (root.kind !== 'slice' || item.kind === 'counter' || root.pid !== item.pid) return false;
  const sameTrack =
    item.kind === 'sample' || !root.id ? root.tid === item.tid && !item.id : root.id === item.id;
  return sameTrack && root.ts <= item.ts && item.ts + (item.dur ?? 0) <= root.ts + root.dur;
}

function redacted(value, key) {
  if (value?.constructor !== Object) return value;
  const entry = ([name, inner]) => [name, name === key ? '[redacted]' : redacted(inner, key)];
  return Object.fromEntries(Object.entries(value).map(entry));
}

function applyRule(items, rule) {
  if (rule.keep) return items.filter((item) => rule.keep.holds(item) !== false);
  if (rule.drop) return items.filter((item) => rule.drop.holds(item) !== true);
  if (rule.keep_tree) {
    const roots = items.filter(rule.keep_tree.holds);
    return items.filter((item) => roots.some((root) => root === item || contains(root, item)));
  }
  return items.map((item) => {
    if (rule.redact) return { ...item, args: redacted(item.args, rule.redact) };
    if (rule.rename && ['slice', 'instant'].includes(item.kind)) {
      return { ...item, name: item.name.replace(new RegExp(rule.rename, 'g'), rule.to) };
    }
    if (!rule.hide_frames || !item.frames) return item;
    const frames = item.frames.filter((frame) => !new RegExp(rule.hide_frames).test(frame));
    return { ...item, frames: frames.length > 0 ? frames : ['(hidden frames)'] };
  });
}

/** Redaction comes first, wherever it stands. */
export const applyRules = (items, rules) =>
  [...rules.filter((r) => r.redact), ...rules.filter((r) => !r.redact)].reduce(applyRule, items);

/** The rule as a configuration has it. */
export const written = (rule) =>
  Object.fromEntries(Object.entries(rule).map(([key, value]) => [key, value.text ?? value]));
