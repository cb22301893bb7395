// The demo's users: two who keep looking at their baskets and orders, and one who wants a report.

import { setTimeout as sleep } from 'node:timers/promises';

const SHOPPERS = 2;
const CALM_MS = 1200;

/**
 * Resolves to how many requests they made, and to when the services had warmed up.
 * @param {string} origin
 */
export async function load(origin) {
  let requests = 0;
  let isOver = false;

  async function ask(/** @type {string} */ path, method = 'GET') {
    requests++;
    const response = await fetch(origin + path, { method });
    if (!response.ok) throw new Error(`${response.url} answered ${response.status}`);
    await response.arrayBuffer();
  }

  async function shop() {
    while (!isOver) await Promise.all([ask(`/basket/${requests}`), ask('/orders')]);
  }

  async function report() {
    await sleep(CALM_MS);
    await ask('/report', 'POST');
    await sleep(CALM_MS);
    isOver = true;
  }

  await ask('/basket/0');
  const warmAt = new Date();
  await Promise.all([report(), ...Array.from({ length: SHOPPERS }, shop)]);
  return { requests, warmAt };
}
