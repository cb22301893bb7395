// Each hot function has a loop of its own, so that it is the leaf of its samples.

export interface Item {
  name: string;
  cents: number;
}

export function priceItems(rounds: number): number {
  let sum = 0;
  for (let i = 0; i < rounds; i++) sum = (sum * 31 + i) % 1000003;
  return sum;
}

export async function loadStock(rounds: number): Promise<number> {
  let sum = 1;
  for (let i = 0; i < rounds; i++) sum = (sum * 37 + i) % 1000003;
  return sum;
}

/* größte 🛒 */ export function pickBest<T extends { cents: number }>(rounds: number, item?: T): number {
  let sum = item?.cents ?? 2;
  for (let i = 0; i < rounds; i++) sum = (sum * 41 + i) % 1000003;
  return sum;
}

export const currency = '€ 💶 円'; export const applyDiscount = (rounds: number): number => {
  let sum = currency.length;
  for (let i = 0; i < rounds; i++) sum = (sum * 43 + i) % 1000003;
  return sum;
};

export const taxes = {
  label: 'Umsatzsteuer für 🇩🇪', addTax(rounds: number): number {
    let sum = 4;
    for (let i = 0; i < rounds; i++) sum = (sum * 47 + i) % 1000003;
    return sum;
  },
  roundCents: (rounds: number): number => {
    let sum = 5;
    for (let i = 0; i < rounds; i++) sum = (sum * 53 + i) % 1000003;
    return sum;
  },
};

export function rankItems(rounds: number): number {
  const ranks = [rounds].map((count: number) => {
    let sum = 6;
    for (let i = 0; i < count; i++) sum = (sum * 59 + i) % 1000003;
    return sum;
  });
  return ranks[0];
}
