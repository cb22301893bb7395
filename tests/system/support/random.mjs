// Repeatable randomness. A failing test's name gives its seed; SEED=n runs that one alone.

export const seeds = (count) =>
  process.env.SEED ? [Number(process.env.SEED)] : Array.from({ length: count }, (_, i) => i + 1);

export class Random {
  constructor(seed) {
    this.state = BigInt(seed);
  }

  /** An integer from `low` to `high` inclusive, from the high bits of Knuth's 64-bit LCG. */
  between(low, high) {
    this.state = BigInt.asUintN(64, this.state * 6364136223846793005n + 1442695040888963407n);
    return low + Number((this.state >> 24n) % BigInt(high - low + 1));
  }

  pick(items) {
    return items[this.between(0, items.length - 1)];
  }

  shuffled(items) {
    const result = [...items];
    for (let i = result.length - 1; i > 0; i--) {
      const j = this.between(0, i);
      [result[i], result[j]] = [result[j], result[i]];
    }
    return result;
  }
}
