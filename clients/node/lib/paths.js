// Takes the query, the ids and the secrets out of a URL's path.
'use strict';

/** A request to a proxy starts with a scheme and a host, which may hold a password. */
const PATH = /^(?:[a-z][a-z\d+.-]*:\/\/[^/?#]*)?([^?#]*)/i;
/** A number or a date, a UUID, hex digits, or a number after a prefix, as in `order-1234`. */
const ID =
  /^(?:\d[\d.,:_-]*|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|(?=\D*\d)[\da-f]{8,}|[a-z]+[_-]?\d{3,})$/i;
/** Ids that say which row was asked for, and open no door. */
const PLAIN_ID = /^(?:\d{1,20}|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|[\da-f]{24})$/i;
/** A long run of letters and digits, a very long run of letters, or an email address. */
const TOKEN = /(?=[a-z]{0,31}\d)[a-z\d]{16}|[a-z]{32}|.(?:@|%40)./i;
/** Base64 for URLs, whose dashes break such runs. */
const MIXED_TOKEN = /^(?=.*\d)(?=.*[a-z])(?=.*[A-Z])[\w=-]{20,}$/;
const MIN_LETTER_TOKEN = 32;
const [ZERO, NINE, AT] = [...'09@'].map((character) => character.charCodeAt(0));

function pathOf(/** @type {string} */ url) {
  const isPlain = url[0] === '/' && !url.includes('?') && !url.includes('#');
  return isPlain ? url : PATH.exec(url)?.[1] || '/';
}

/** Rules out most segments at less cost than the patterns do. */
function mayBeId(
  /** @type {string} */ path,
  /** @type {number} */ start,
  /** @type {number} */ end,
) {
  for (let i = start; i < end; i++) {
    const code = path.charCodeAt(i);
    if ((code >= ZERO && code <= NINE) || code === AT) return true;
  }
  return end - start >= MIN_LETTER_TOKEN;
}

const isToken = (/** @type {string} */ segment) => TOKEN.test(segment) || MIXED_TOKEN.test(segment);

/** @type {(path: string, matches: (segment: string) => boolean) => string} */
function replaceSegments(path, matches) {
  let result = '';
  let copied = 0;
  for (let start = 0, end; start < path.length; start = end + 1) {
    end = path.indexOf('/', start);
    if (end < 0) end = path.length;
    if (!mayBeId(path, start, end) || !matches(path.slice(start, end))) continue;
    result += `${path.slice(copied, start)}:id`;
    copied = end;
  }
  return result + path.slice(copied);
}

const isIdOrToken = (/** @type {string} */ segment) => ID.test(segment) || isToken(segment);
const isSecret = (/** @type {string} */ segment) => !PLAIN_ID.test(segment) && isToken(segment);

/** For a span's name, which all requests of one kind should share. */
const withoutIds = (/** @type {string} */ path) => replaceSegments(path, isIdOrToken);

/** For a span's args. */
const withoutSecrets = (/** @type {string} */ path) => replaceSegments(path, isSecret);

module.exports = { pathOf, withoutIds, withoutSecrets };
