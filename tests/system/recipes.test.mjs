// Runs the commands of docs/recipes.md as they stand, and checks the answers that it promises.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { traced } from './support/cli.mjs';
import { ROOT, scratchDir, scratchFile, TRACED } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { run } from './support/process.mjs';
import { readSpeedscope } from './support/speedscope.mjs';

const PAGE = fs.readFileSync(path.join(ROOT, 'docs/recipes.md'), 'utf8');

/** Resolves to the directory that a section's commands ran in, and all that they printed. */
async function follow(heading) {
  const section = PAGE.split(/^## /m).find((text) => text.startsWith(heading));
  const commands = Array.from(section.matchAll(/^\$ (.*)$/gm), (match) => match[1]);
  const dir = scratchDir();
  fs.symlinkSync(path.join(ROOT, 'demo'), path.join(dir, 'demo'));
  const env = { PATH: `${path.dirname(TRACED)}:${process.env.PATH}` };
  const { status, stdout, stderr } = await run('sh', ['-ec', commands.join('\n')], {
    cwd: dir,
    env,
  });
  assert.equal(status, 0, stderr);
  return { dir, output: String(stdout) };
}

const hottest = (output) => /FUNCTION, BY SELF\n.*% {2}(\S+)/.exec(output)[1];

test('the slow requests lead to the function that made them slow', async (t) => {
  const { dir, output } = await follow('Why is one request');
  assert.equal(output.match(/ service +GET \/customer\/:id +\w{16}$/gm).length, 6);
  assert.match(output, /in all\n\n.* cpu +in findRepeatCustomers, \S*shop\.mjs:18/);

  await inPerfetto(t, { perfetto: path.join(dir, 'slow.pftrace') }, (trace) => {
    const served = trace.slices.filter(({ args }) => args.span_kind === 'server');
    const paths = served.map(({ args }) => args.path);
    for (const id of [49, 149, 249, 349, 449]) assert.ok(paths.includes(`/customer/${id}`));
    // A busy machine holds up a few more.
    assert.ok(paths.length < 50, `${paths.length} requests`);
  });
});

test("the script's profile names its hot function and the caller", async () => {
  const { dir, output } = await follow('Where does a script');
  assert.equal(hottest(output), 'findRepeatCustomers');
  const { active } = await readSpeedscope({ speedscope: path.join(dir, 'script.speedscope.json') });
  const [caller, hot] = ['writeReport', 'findRepeatCustomers'].map((f) => active.weights.get(f));
  assert.ok(hot.self > caller.total / 2);
});

test('the comparison of two builds names the header and the template', async () => {
  const { output } = await follow('What made the build');
  assert.match(output, /^ +new +- .* 0 +2 {2}Source \S+\/regex$/m);
  assert.match(output, /^ +new +- .* 0 +1 {2}InstantiateFunction std::\S*basic_regex/m);
});

test('diff --total sees more calls of one length, and --by tells whose', async () => {
  const build = (details) =>
    scratchFile(
      JSON.stringify(
        details.map((detail, i) => ({
          ph: 'X',
          name: 'Source',
          ts: i * 1000,
          dur: 1000,
          pid: 1,
          args: { detail },
        })),
      ),
    );
  const builds = [build(['a.h', 7, undefined]), build(['a.h', 7, 7, 7, undefined])];
  async function changes(...flags) {
    const { stdout } = await traced(['diff', '--json', ...flags, ...builds]);
    return JSON.parse(stdout).changes.map(({ name, before, after }) => [name, before, after]);
  }

  assert.deepEqual(await changes('--by', 'detail'), []);
  assert.deepEqual(await changes('--total'), [['Source', 3e6, 5e6]]);
  assert.deepEqual(await changes('--total', '--by', 'detail'), [['Source 7', 1e6, 3e6]]);
  const { stderr } = await traced(['diff', '--by', 'detial', ...builds]);
  assert.match(stderr, /no slice in .* has the arg "detial"/);
});

test("the page's pictures exist", () => {
  const pictures = Array.from(PAGE.matchAll(/\]\((images\/.*?)\)/g), (match) => match[1]);
  assert.equal(pictures.filter((file) => fs.existsSync(path.join(ROOT, 'docs', file))).length, 3);
});
