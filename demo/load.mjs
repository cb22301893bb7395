// The demo service's users.

const ROUND = 100;
const MIN_ROUNDS = 5;

/**
 * Makes requests, one in a hundred of them for the slow report. Resolves to how many.
 * @param {string} origin
 * @param {number} seconds
 */
export async function load(origin, seconds) {
  const end = performance.now() + seconds * 1000;
  let rounds = 0;
  for (; rounds < MIN_ROUNDS || performance.now() < end; rounds++) {
    for (let i = 0; i < ROUND; i++) {
      const response = await fetch(origin + (i === ROUND / 2 ? '/report' : '/orders'));
      if (!response.ok) throw new Error(`${response.url} answered ${response.status}`);
      await response.arrayBuffer();
    }
  }
  return { requests: rounds * ROUND, slow: rounds };
}
