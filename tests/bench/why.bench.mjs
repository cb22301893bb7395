// Whether `traced why` names each planted cause of the shops in tests/system/shops, from the live
// daemon and from its files. Three rounds of each incident, or one with --quick. To choose:
//
//   SHOPS=express,fastify,postgres   OTEL=without,with   INCIDENTS=gc,timeout/hang-up
//   SETUPS=default                   or shipped, keep_trace, rotating
//   SHOP_NODE=PATH                   the Node of the services
//   KEEP=DIR                         where to copy the files of a run that has a wrong verdict
import fs from 'node:fs';
import path from 'node:path';
import vm from 'node:vm';
import express from '../system/shops/express/shop.mjs';
import fastify from '../system/shops/fastify/shop.mjs';
import { postgresShop } from '../system/shops/postgres/shop.mjs';
import { describe, judgeShop } from '../system/shops/verdicts.mjs';
import { scratchDir } from '../system/support/paths.mjs';
import { ROOT } from './paths.mjs';
import { checkTarget, printTable } from './report.mjs';

const SHOPS = { express: () => express, fastify: () => fastify, postgres: postgresShop };

/** The service's configuration, with its paths moved into a scratch directory. */
function shipped() {
  const text = fs.readFileSync(path.join(ROOT, 'config/traced.json'), 'utf8');
  const dir = scratchDir();
  const moved = text.replace(
    /"\/(run|var\/lib|var\/log)\//g,
    (_, top) => `"${dir}/${path.basename(top)}-`,
  );
  return { ...vm.runInNewContext(`(${moved})`), control: undefined };
}

const SETUPS = {
  default: () => ({}),
  shipped,
  keep_trace: () => ({ rules: [{ keep_trace: 'entry and dur > 100ms or error' }] }),
  // Many victims have their spans in one file, and their samples in the next.
  rotating: () => ({ rotate: { every: '1s' } }),
};

const chosen = (name, all) => process.env[name]?.split(',') ?? all;

/** Runs `work` with what it needs of a test: a way to tidy up afterwards. */
async function withCleanup(work) {
  const steps = [];
  try {
    return await work({ after: (step) => steps.unshift(step) });
  } finally {
    for (const step of steps) await step();
  }
}

async function measure(t, shopName, otel, setup, rounds) {
  const hasOtel = otel === 'with';
  const shop = await SHOPS[shopName](t, hasOtel);
  const incidents = Object.keys(shop.incidents)
    .filter((name) => chosen('INCIDENTS', [name]).some((word) => `${name}/`.startsWith(`${word}/`)))
    // Its span is short, so the rule drops it.
    .filter((name) => setup !== 'keep_trace' || name !== 'queued');
  if (!incidents.length) return [];

  const options = { incidents, rounds, node: process.env.SHOP_NODE, hasOtel };
  const { verdicts, out } = await judgeShop(t, shop, { ...options, config: SETUPS[setup]() });
  const label = `${shopName}, ${otel} OpenTelemetry, ${setup}`;
  const wrong = verdicts.filter(({ faults }) => faults.length);
  for (const verdict of wrong) console.log(`- ${label}: ${describe(verdict)}`);
  if (wrong.length && process.env.KEEP) {
    const copy = fs.mkdtempSync(path.join(process.env.KEEP, `${shopName}-${otel}-${setup}-`));
    fs.cpSync(out, copy, { recursive: true, filter: (file) => path.basename(file) !== '.state' });
    console.log(`  The files are in ${copy}`);
  }
  return [
    checkTarget(`${label}: wrong of ${verdicts.length}`, wrong.length, { atMost: 0, unit: '' }),
  ];
}

export default async function why({ quick }) {
  const rows = [];
  for (const setup of chosen('SETUPS', ['default'])) {
    for (const otel of chosen('OTEL', ['without', 'with'])) {
      for (const shop of chosen('SHOPS', Object.keys(SHOPS))) {
        rows.push(...(await withCleanup((t) => measure(t, shop, otel, setup, quick ? 1 : 3))));
      }
    }
  }
  printTable(rows);
}
