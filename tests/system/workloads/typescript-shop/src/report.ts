// The work that makes the server's requests slow.

/** Holds the event loop. */
export function buildReport(ms: number): number {
  let sum = 12;
  for (const end = Date.now() + ms; Date.now() < end; ) {
    for (let i = 0; i < 1e5; i++) sum = (sum * 83 + i) % 1000003;
  }
  return sum;
}

/** Keeps the collector busy. */
export function copyCatalog(ms: number): number {
  const kept: object[][] = [];
  for (let n = 0, end = Date.now() + ms; Date.now() < end; n++) {
    const page: object[] = [];
    for (let i = 0; i < 1e4; i++) page.push({ id: i, tags: [n] });
    kept[n % 50] = page;
  }
  return kept.length;
}
