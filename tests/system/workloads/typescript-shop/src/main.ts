// A program to compile, bundle and profile. functions.json lists its hot functions.
//
//   main [MS]     runs each function of cart.ts and pricing.ts for MS milliseconds
//   main serve    prints its port, and answers /all, /report, /catalog, /wait and /exit,
//                 each with ?ms=MS

import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Cart } from './cart.ts';
import { applyDiscount, loadStock, pickBest, priceItems, rankItems, taxes } from './pricing.ts';
import { buildReport, copyCatalog } from './report.ts';

type Job = (amount: number) => unknown;

const ROUNDS = 200_000;
const DEFAULT_MS = 40;

// A minifier drops the name of a function that is used once, or inlines it. These are used twice.
Object.assign(globalThis, {
  shop: [priceItems, loadStock, pickBest, applyDiscount, rankItems, buildReport, copyCatalog],
});

const jobs: Job[] = [
  priceItems,
  loadStock,
  pickBest,
  applyDiscount,
  taxes.addTax,
  taxes.roundCents,
  rankItems,
  Cart.parseOrder,
  (rounds) => new Cart(0, rounds),
  (rounds) => new Cart(rounds).sumTotal(),
  (rounds) => new Cart(rounds).weight,
  (rounds) => new Cart(rounds).onChange(),
];

function runAll(ms: number): void {
  for (const job of jobs) {
    for (const end = Date.now() + ms; Date.now() < end; ) job(ROUNDS);
  }
}

const routes: Record<string, Job> = {
  '/all': runAll,
  '/report': buildReport,
  '/catalog': copyCatalog,
  '/wait': (ms) => new Promise((resolve) => setTimeout(resolve, ms)),
  '/exit': (ms) => void setTimeout(() => process.exit(), ms),
};

if (process.argv[2] === 'serve') {
  const server = createServer(async (request, response) => {
    const url = new URL(request.url ?? '/', 'http://shop');
    await routes[url.pathname]?.(Number(url.searchParams.get('ms') ?? DEFAULT_MS));
    response.end('ok');
  });
  server.listen(0, '127.0.0.1', () => console.log((server.address() as AddressInfo).port));
} else {
  runAll(Number(process.argv[2] ?? DEFAULT_MS));
}
