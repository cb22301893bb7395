// The functions at fault: methods and arrow functions, most of which spend their time in a builtin
// or a package. They run by the clock, so that they take as long on a busy machine.

import { pbkdf2Sync } from 'node:crypto';
import { readFileSync } from 'node:fs';
import pg from 'pg';

const legs = Array.from({ length: 3000 }, (_, i) => ({ from: `A${i}`, to: `B${i}`, km: i / 7 }));
const prices = Float64Array.from({ length: 20_000 }, (_, i) => Math.sin(i));
const review = 'a lovely quiet room '.repeat(40);
const lockFile = new URL('../../../../package-lock.json', import.meta.url);

export class FareTable {
  #sorted = new Float64Array(prices.length);

  reprice(ms) {
    let total = 0;
    for (const end = Date.now() + ms; Date.now() < end;)
      for (let i = 0; i < prices.length; i++) total += Math.sqrt(prices[i] + 1);
    return total;
  }

  rankFares(ms) {
    for (const end = Date.now() + ms; Date.now() < end;) {
      this.#sorted.set(prices);
      this.#sorted.sort();
    }
    return this.#sorted[0];
  }

  static rotateKeys(ms) {
    for (const end = Date.now() + ms; Date.now() < end;)
      pbkdf2Sync('old', 'salt', 2000, 32, 'sha256');
  }
}

/** Not a literal, which V8 would learn to allocate in the old generation. */
class Stop {
  constructor(previous) {
    this.previous = previous;
  }
}

export class Traveller {
  checkPassword = (ms) => {
    for (const end = Date.now() + ms; Date.now() < end;)
      pbkdf2Sync('typed', 'salt', 9000, 64, 'sha512');
  };

  /** Every stop survives, and a chain cannot be copied in parallel, so most time is collecting. */
  replayJourneys(ms) {
    let stop = null;
    for (const end = Date.now() + ms; Date.now() < end;)
      for (let i = 0; i < 20_000; i++) stop = new Stop(stop);
    return stop !== null;
  }
}

export const serializeItinerary = (ms) => {
  let bytes = 0;
  for (const end = Date.now() + ms; Date.now() < end;) bytes += JSON.stringify(legs).length;
  return bytes;
};

export const findPromoCodes = (ms) => {
  let found = 0;
  for (const end = Date.now() + ms; Date.now() < end;) found += /[a-z ]+\d{4}$/.test(review);
  return found;
};

export const quoteReview = (ms) => {
  let bytes = 0;
  for (const end = Date.now() + ms; Date.now() < end;) bytes += pg.escapeLiteral(review).length;
  return bytes;
};

export const loadTemplates = (ms) => {
  let bytes = 0;
  for (const end = Date.now() + ms; Date.now() < end;)
    bytes += readFileSync(lockFile, 'utf8').length;
  return bytes;
};
