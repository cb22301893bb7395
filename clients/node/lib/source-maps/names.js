// Finds a function's name in the text around it, in generated or in original code.
'use strict';

/** @typedef {{ name: string, at: number }} Token */

const { raw } = String;
const WORD = raw`[\p{ID_Continue}$]`;
const NAME = raw`(?<!${WORD})#?[\p{ID_Start}$_]${WORD}*(?!${WORD})`;
const TYPE_ARGUMENTS = raw`<[^<>]*(?:<[^<>]*>[^<>]*)*>`;
const PARENTHESES = raw`\([^()]*(?:\([^()]*\)[^()]*)*\)`;
const TYPE = raw`(?:[^,;={}\n<(]|=>|${TYPE_ARGUMENTS}|${PARENTHESES})+`;
const FUNCTION = raw`(?<!${WORD})function(?!${WORD})\s*(?:\*\s*)?`;
const MODIFIER = 'const|let|var|public|private|protected|static|readonly|override';
const KEYWORD = new RegExp(
  `^(?:${MODIFIER}|function|async|class|export|default|get|set|constructor|return|this|abstract)$`,
);

const pattern = (/** @type {string} */ source, flags = '') => new RegExp(source, `u${flags}`);

const NAMES = pattern(NAME, 'g');
const INSIDE_WORD = pattern(`(?<=${WORD})${WORD}`, 'y');
const FUNCTION_START = pattern(raw`^(?:\(|(?:async|class|function)\b|${NAME}\s*=>)`);
const UP_TO_PARAMETERS = pattern(
  raw`^(?!async\s*\()(?:(?:static|async|get|set|function)\b\s*)*(?:\*\s*)?(?:${NAME}\s*)?(?=\()`,
);
const ANONYMOUS_HEAD = pattern(raw`(?:\basync\s*)?(?:${FUNCTION})?(?:${TYPE_ARGUMENTS}\s*)?$`);
const TARGET = pattern(raw`(?:${NAME}\.)*${NAME}\s*(?:[=:]\s*)?$`);
const ASSIGNMENTS = pattern(raw`(?:${NAME}\.)*${NAME}(?=\s*=[^=>])`, 'g');
const DECLARED = pattern(raw`^${NAME}(?=\s*[(<=:?!{.,;]|\s+(?:extends|implements)\b)`);
const NAMED_FUNCTION = pattern(raw`${FUNCTION}(${NAME})\s*(?:${TYPE_ARGUMENTS}\s*)?\(?`, 'g');
const NAMED_CLASS = pattern(raw`^class\s+(?!extends\b)(${NAME})`);
const KEYWORDS_AHEAD = /^(?:(?:export|default|async)\s+)*/;
const EXPRESSION = pattern(
  raw`^(?:async\s*)?(?:${FUNCTION}|${NAME}\s*=>|<|\((?:[^()]|\([^()]*\))*(?:$|\)\s*(?:=>|:)))`,
);
const ASSIGNED = pattern(
  raw`(?:^|[\n;{},(]|\b(?:${MODIFIER}) )[ \t]*(${NAME})[?!]?\s*(?::${TYPE})?=\s*$`,
);
const MEMBER = pattern(raw`[\n{,][ \t]*(${NAME})[ \t]*:\s*$`);

/** @type {(text: string, at: number) => boolean} */
function isInsideWord(text, at) {
  INSIDE_WORD.lastIndex = at;
  return INSIDE_WORD.test(text);
}

/**
 * Whether a name starts at `at`, or a literal that a minifier put in its place.
 * @type {(text: string, at: number) => boolean}
 */
const startsValue = (text, at) =>
  at >= text.length ||
  (/^[\p{ID_Continue}$#"'`!\\-]/u.test(text.substr(at, 2)) && !isInsideWord(text, at));

/**
 * Where a profile puts the function at `at`, or -1 if none starts there. A stack trace gives its
 * first keyword or its name, and a profile its parameters.
 * @type {(text: string, at: number) => number}
 */
function functionStart(text, at) {
  const after = text.slice(at);
  if (isInsideWord(text, at)) return -1;
  const head = UP_TO_PARAMETERS.exec(after);
  if (head) return at + head[0].length;
  return FUNCTION_START.test(after) || /^(?:static\b|(?:[gs]et |\*)?[["'])/.test(after) ? at : -1;
}

/** @type {(text: string, at: number) => boolean} */
const isConstructor = (text, at) =>
  /\bconstructor\s*$/.test(text.slice(0, at)) || /^class\b/.test(text.slice(at));

/**
 * The token that names the class of the constructor at `at`.
 * @type {(text: string, at: number, name: string) => Token[]}
 */
function classTokens(text, at, name) {
  const isClassName = (/** @type {number} */ i) =>
    /\bclass\s+$/.test(text.slice(Math.max(i - 16, 0), i))
      ? !isInsideWord(text, i + name.length)
      : !isInsideWord(text, i) && /^\s*=\s*class\b/.test(text.substr(i + name.length, 16));
  for (let i = at + 'class '.length; i >= 0; i--) {
    i = text.lastIndexOf(name, i);
    if (i >= 0 && isClassName(i)) return [{ name, at: i }];
  }
  return [];
}

/**
 * The tokens from which V8 made the `name` of the function at `at`: `f` in `function f(`, `a` and
 * `b` in `a.b = () =>`, or `list` in `list = [other, () =>`.
 * @type {(text: string, at: number, name: string) => Token[]}
 */
function nameTokens(text, at, name) {
  const before = text.slice(0, at).replace(ANONYMOUS_HEAD, '');
  const target =
    TARGET.exec(before) ??
    Array.from(before.matchAll(ASSIGNMENTS)).findLast(
      (match) => partsOf(match[0]).at(-1) === partsOf(name).at(-1),
    );
  return Array.from(target?.[0].matchAll(NAMES) ?? [], (match) => ({
    name: match[0],
    at: (target?.index ?? 0) + (match.index ?? 0),
  }));
}

/**
 * The name that is declared or assigned at `at`.
 * @type {(text: string, at: number) => string | undefined}
 */
function declaredName(text, at) {
  const name = DECLARED.exec(text.slice(at))?.[0];
  return name && !KEYWORD.test(name) && !isInsideWord(text, at) ? name : undefined;
}

/**
 * The `f` of `function f(`, if `at` lies in that head or at its first parameter.
 * @type {(text: string, at: number) => string | undefined}
 */
function ownName(text, at) {
  const keyword = at + (KEYWORDS_AHEAD.exec(text.slice(at))?.[0].length ?? 0);
  return Array.from(text.matchAll(NAMED_FUNCTION)).find(
    ({ 0: head, index = 0 }) => index <= keyword && at <= index + head.length,
  )?.[1];
}

/** @type {(text: string, at: number) => string | undefined} */
const className = (text, at) => NAMED_CLASS.exec(text.slice(at))?.[1];

/**
 * The index of the last keyword `class` up to `at`, or -1.
 * @type {(text: string, at: number) => number}
 */
const classStart = (text, at) =>
  Array.from(text.matchAll(/\bclass[\s{]/g)).findLast(({ index = 0 }) => index <= at)?.index ?? -1;

/**
 * The variable or member that the function whose head `at` lies in is assigned to.
 * @type {(text: string, at: number) => string | undefined}
 */
function assignedName(text, at) {
  const isExpression = EXPRESSION.test(text.slice(at));
  const start = isExpression ? at : text.slice(0, at).search(/\(\s*$/);
  if (start < 0) return undefined;
  const before = text.slice(0, start).replace(ANONYMOUS_HEAD, '');
  if (!EXPRESSION.test(text.slice(before.length))) return undefined;
  const name = (ASSIGNED.exec(before) ?? MEMBER.exec(before))?.[1];
  return name && !KEYWORD.test(name) ? name : undefined;
}

/**
 * Replaces the parts of a name such as `get a` or `a.b`.
 * @type {(name: string, originals: Map<string, string>) => string}
 */
const renamed = (name, originals) => name.replace(NAMES, (part) => originals.get(part) ?? part);

/** @type {(name: string) => string[]} */
const partsOf = (name) => name.match(NAMES) ?? [];

module.exports = {
  assignedName,
  className,
  classStart,
  classTokens,
  declaredName,
  functionStart,
  ownName,
  isConstructor,
  isInsideWord,
  nameTokens,
  partsOf,
  renamed,
  startsValue,
};
