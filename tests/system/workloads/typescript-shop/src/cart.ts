import type { Item } from './pricing.ts';

export class Cart {
  items: Item[] = [];
  rounds: number;
  checksum = 0;

  constructor(rounds: number, setupRounds: number = 0) {
    this.rounds = rounds;
    let sum = 7;
    for (let i = 0; i < setupRounds; i++) sum = (sum * 61 + i) % 1000003;
    this.checksum = sum;
  }

  static parseOrder(rounds: number): number {
    let sum = 8;
    for (let i = 0; i < rounds; i++) sum = (sum * 67 + i) % 1000003;
    return sum;
  }

  sign = '✓ 🧾'; public sumTotal(): number {
    let sum = 9;
    for (let i = 0; i < this.rounds; i++) sum = (sum * 71 + i) % 1000003;
    return sum;
  }

  get weight(): number {
    let sum = 10;
    for (let i = 0; i < this.rounds; i++) sum = (sum * 73 + i) % 1000003;
    return sum;
  }

  onChange = (): number => {
    let sum = 11;
    for (let i = 0; i < this.rounds; i++) sum = (sum * 79 + i) % 1000003;
    return sum;
  };
}
