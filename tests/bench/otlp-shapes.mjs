// OTLP requests of other shapes than the Node recording's, made on first use and kept beside it.
import { execFileSync } from 'node:child_process';
import { randomBytes, randomInt, randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { pack, request, span } from '../system/support/otlp.mjs';
import { PYTHON } from '../system/support/otlp-files.mjs';
import { recordedOnce } from './otlp-recording.mjs';
import { ROOT } from './paths.mjs';

const WORDS = 'select from where order item user price total null error at line value id'.split(
  ' ',
);

const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
const randomId = (bytes) => randomBytes(bytes).toString('hex');
const prose = (words) =>
  times(words, () => `${WORDS[randomInt(WORDS.length)]}${randomInt(9)}`).join(' ');

/** Each span's parent is one of those before it, and children come first, as they end first. */
function trace(count, attributesOf = (i) => ({ 'code.function': `step${i % 40}`, item: i })) {
  const [id, ids, start] = [randomId(16), times(count, () => randomId(8)), randomInt(1e6)];
  return times(count, (i) =>
    span(`step ${i % 40}`, {
      trace: id,
      id: ids[i],
      parent: i ? ids[Math.floor((i - 1) / 8)] : undefined,
      start: start + 10 * i,
      dur: Math.ceil((20 * count) / (i + 1)),
      attributes: attributesOf(i),
    }),
  ).reverse();
}

const batches = (spans, size) =>
  times(Math.ceil(spans.length / size), (i) =>
    pack(request(spans.slice(i * size, (i + 1) * size))),
  );

const pod = (i) => ({
  'service.name': `service-${i % 50}`,
  'service.instance.id': randomUUID(),
  'k8s.namespace.name': 'production',
  'k8s.pod.name': `service-${i % 50}-${randomId(5)}`,
  'k8s.node.name': `node-${i % 97}`,
  'container.id': randomId(32),
  'telemetry.sdk.language': 'java',
});

/** As a gateway sends them: each request has a few spans from each of many pods. */
function fromManyPods() {
  const pods = times(2000, pod);
  const fromPod = () => pack(request(trace(5), pods[randomInt(pods.length)]));
  return times(40, () => Buffer.concat(times(100, fromPod)));
}

const generated = (name, makeBodies) => () =>
  recordedOnce(name, (dir) =>
    makeBodies().forEach((body, i) => fs.writeFileSync(path.join(dir, `${1e5 + i}.pb`), body)),
  );

/** Each of these resolves to the files of its bodies. */
export const singleSpans = generated('single-spans', () =>
  batches(times(100, () => trace(5)).flat(), 1),
);
export const largeAttributes = generated('large-attributes', () => {
  const attributes = () => ({ 'db.query.text': prose(150), 'http.response.body': prose(500) });
  return batches(times(400, () => trace(5, attributes)).flat(), 100);
});
export const uniqueAttributes = generated('unique-attributes', () => {
  const attributes = () =>
    Object.fromEntries(
      times(20, (i) => [`app.field_${i}`, [randomUUID(), randomInt(1e9), Math.random()][i % 3]]),
    );
  return batches(times(1000, () => trace(5, attributes)).flat(), 512);
});
export const largeTraces = generated('large-traces', () =>
  batches(times(4, () => trace(5000)).flat(), 512),
);
export const oneSpanTraces = generated('one-span-traces', () =>
  batches(times(20_000, () => trace(1)).flat(), 512),
);
export const manyResources = generated('many-resources', fromManyPods);
export const pythonService = () =>
  recordedOnce('python', (dir) =>
    execFileSync(PYTHON, [path.join(ROOT, 'tests/bench/otlp_python_service.py'), dir, '4000']),
  );
