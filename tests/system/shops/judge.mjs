// Compares what `traced why --json` says of a victim with the truth.

import { pathToFileURL } from 'node:url';

const TOLERANCE = 0.2;

/** A route's parameters may go by their own names, or all be `:id`. */
const withoutNames = (span) => span?.replace(/:\w+/g, ':id');
const isPathOf = (file, shown) =>
  [file, pathToFileURL(file).href].includes(shown) || file.endsWith(`/${shown}`);

/** Returns a sentence for each thing that is wrong. */
export function faultsOf(truth, answer) {
  const faults = [];
  function expect(what, wanted, got, isRight = wanted === got) {
    if (!isRight) faults.push(`${what} is ${got}, not ${wanted}`);
  }
  function expectMs(what, least, most, ns) {
    const isNear = ns / 1e6 >= least * (1 - TOLERANCE) && ns / 1e6 <= most * (1 + TOLERANCE);
    expect(what, `about ${least.toFixed(0)} ms`, `${(ns / 1e6).toFixed(0)} ms`, isNear);
  }
  function expectCulprit(cause) {
    expect('function', truth.function, cause.function);
    expect('file', truth.file, cause.file, isPathOf(truth.file, cause.file));
    expect('line', truth.line, cause.line);
    expect('by_trace', truth.by_trace, cause.by_trace);
  }

  const { causes, queued } = answer;
  expect('trace', truth.trace, answer.trace);
  expect(
    'the sum of the causes',
    answer.dur_ns,
    causes.reduce((sum, { ns }) => sum + ns, 0),
  );
  if (causes.some(({ ns }, i) => i && ns > causes[i - 1].ns))
    faults.push('the causes are not sorted');

  if (truth.isQueued) {
    if (!queued) return [...faults, 'queued is missing'];
    // Only a bound can be known: between the true wait and the whole hold.
    expectMs('up_to_ns', truth.ms, truth.wholeMs, queued.up_to_ns);
    expectCulprit(queued);
    return faults;
  }

  const [main = {}] = causes;
  expect('kind', truth.kind, main.kind);
  expect('service', truth.service, main.service);
  expectMs('the time', truth.ms, truth.ms, main.ns);
  if (truth.function) expectCulprit(main);
  if (truth.span) {
    expect('span', truth.span, main.span, withoutNames(truth.span) === withoutNames(main.span));
    expect('calls', truth.calls, main.calls ?? 1);
  }
  if (truth.on) expect('on', truth.on, main.on);
  if (truth.peer) expect('peer', truth.peer, main.peer);
  return faults;
}
