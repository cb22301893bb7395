// A secret reaches no file and no log, however it is sent.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { named } from './support/assertions.mjs';
import { convert } from './support/cli.mjs';
import {
  convertWithFlags,
  convertWithRules,
  configFile,
  startConfigured,
} from './support/configured.mjs';
import { startDaemon, tailedDir } from './support/daemon.mjs';
import { B, E, event, ndjson, processName, threadName, X } from './support/events.mjs';
import { collected, startFleet } from './support/fleet.mjs';
import { scratchDir } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { sample, withSamples } from './support/sampled.mjs';
import { code, HEADER, tick } from './support/v8-log.mjs';

// A case is a function from a secret to lines that hold it. Each gets a secret of its own, so that
// a leak names its case.
const inArgs = (json) => (secret) =>
  `{"ph":"X","name":"a","ts":0,"dur":1,"args":${json.replace('$', secret)}}\n`;
const inText = (text) => inArgs(JSON.stringify({ text }));
const inEvents =
  (...events) =>
  (secret) =>
    ndjson(events).replace('$', secret);
const asTyped = (text) => (secret) => text.replace('$', secret);
const escaped = (text) => text.replace(/./g, (c) => `\\u00${c.charCodeAt(0).toString(16)}`);

const CREDENTIALS = {
  ...Object.fromEntries(
    [
      ...['authorization', 'Authorization', 'AUTHORIZATION', 'Proxy-Authorization', 'cookie'],
      ...['Set-Cookie', 'password', 'db_password', 'passwd', 'apiKey', 'api_key', 'X-API-Key'],
      ...['access_token', 'accessToken', 'refresh_token', 'token', 'client_secret', ' password '],
      ...['http.request.header.authorization', 'pass\\u0077ord', escaped('Cookie')],
    ].map((key) => [`the key ${key}`, inArgs(`{"${key}":"$"}`)]),
  ),
  'a deep key': inArgs('{"a":[{"b":[[{"password":"$"}]]}]}'),
  'a list': inArgs('{"cookie":["a","$"]}'),
  'a value in an object': inArgs('{"cookies":{"session":"$"}}'),
  'a key in an object': inArgs('{"cookies":{"$":1}}'),
  'a header in a list': inArgs('{"rawHeaders":["Host","a","Authorization","Bearer $"]}'),
  'a header as name and value': inArgs('{"headers":[{"name":"Cookie","value":"$"}]}'),
  // Often enough for the catalog to share the value.
  'a value before its name': (secret) =>
    inArgs('{"headers":[{"value":"sid=$","name":"Cookie"}]}')(secret).repeat(8),
  'an object before its name': inArgs('{"h":{"Value":{"$":1},"n":1,"Name":"Cookie"}}'),
  'a pass before its user': inArgs('{"auth":{"pass":"$","user":"ann"}}'),
  'a repeated key': inArgs('{"password":"$","password":null}'),
  'spaced JSON': inArgs('{ "password"\t:\t"$" }'),
  'an escaped value': (secret) => inArgs('{"password":"$"}')(escaped(secret)),
  'a long value': inArgs(`{"password":"${'x'.repeat(200_000)}$"}`),
  'a query': inText('https://a.example/?x=1&access_token=$&y=2'),
  'a short parameter': inText('/maps?key=$'),
  'a capital parameter': inText('/?API_KEY=$'),
  'a percent-encoded parameter': inText('/?api%5Fkey=$'),
  'an escaped parameter': inArgs('{"url":"\\/?a=1\\u0026password\\u003d$"}'),
  'a parameter of an encoded URL': inText('/login?next=%2Fcb%3Faccess_token%3D$'),
  'a parameter encoded twice': inText('/a?b=%2Fc%3Fd%3D%252Fe%253Fkey%253D$%2526f'),
  'a query in HTML': inText('/?a=1&amp;key=$'),
  'a scheme and a token': inText('authorization=Bearer $'),
  'a later cookie': inText('cookie=a=b; sid=$'),
  'a header line': inText('GET / HTTP/1.1\r\nAuthorization: Bearer $\r\n'),
  'a JSON body': inText('{"user":"ann","password":"a\\"$"}'),
  'a list in a JSON body': inText('{"cookie": ["a", "$"]}'),
  'a fragment': inText('/cb#access_token=$'),
  'a form': inText('password=$&user=ann'),
  "a URL's password": inText('postgres://ann:$@db.example/shop'),
  'a name': inEvents(X('GET /?token=$', 0, 1)),
  'a category': inEvents(X('a', 0, 1, { cat: '/?token=$' })),
  'a key that is a URL': inArgs('{"/?token=$":1}'),
  "a process's name": inEvents(processName('app --password=$')),
  "a thread's name": inEvents(threadName('/?token=$')),
  "a counter's name": inEvents(event('C', '/?token=$', 0, { args: { n: 1 } })),
  'an open begin': inEvents(B('open', 0, { tid: 5, args: { password: '$' } })),
  'an end': inEvents(B('b', 0, { tid: 6 }), E('b', 1, { tid: 6, args: { password: '$' } })),
  'an async id': inEvents(event('b', 'a', 0, { cat: 'c', id: '/?token=$' })),
  'args before the phase': asTyped('{"args":{"password":"$"},"name":"a","ph":"i","ts":0}\n'),
  'a field beside args': asTyped('{"ph":"i","ts":0,"name":"a","password":"$"}\n'),
  'a frame': (secret) => withSamples([sample(`/app.js?token=${secret}`, 0)]),
  'a line with a bad field': asTyped('{"name":"a","args":{"password":"$"},"ts":{}}\n'),
  'a line with an unknown phase': asTyped('{"name":"a","ph":"password=$"}\n'),
  'a line that is not JSON': asTyped('{"name":"a","args":{"password":$}}\n'),
  'a line that is cut short': asTyped('{"name":"a","args":{"password":"$\n'),
};

const RULES = [{ redact: ['ssn', 'Clé', 'args.user.email', { pattern: 'sk_live_\\w+' }] }];
const CONFIGURED = {
  ...CREDENTIALS,
  'a configured key': inArgs('{"a":{"SSN":"$"}}'),
  'an accented key': inArgs('{"CL\\u00c9":"$"}'),
  'a configured parameter': inText('/?ssn=$'),
  'a path': inArgs('{"User":{"eMail":"$"}}'),
  'a flat path': inArgs('{"user.email":"$"}'),
  'a path through a list': inArgs('{"user":[{"email":"$"}]}'),
  'a pattern in a value': inText('paid with sk_live_$.'),
  'an escaped pattern': inArgs('{"a":"sk\\u005flive_$"}'),
  'a pattern in a name': inEvents(X('charge sk_live_$', 0, 1)),
};

const secretOf = (i) => `hunter${i}x`;
// Sent beside the secrets. To find it shows that the search reads what was stored.
const WITNESS = 'plain-to-see';

const inputOf = (cases) =>
  Object.values(cases)
    .map((lines, i) => lines(secretOf(i)))
    .join('') + inText(WITNESS)('');

function bytesUnder(file) {
  if (!fs.statSync(file).isDirectory()) return fs.readFileSync(file, 'latin1');
  return fs
    .readdirSync(file)
    .map((name) => bytesUnder(path.join(file, name)))
    .join('\n');
}

function assertNoLeak(cases, dir, log) {
  const text = bytesUnder(dir) + log;
  assert.ok(text.includes(WITNESS), 'what is not secret is found');
  const leaks = (_, i) => text.includes(secretOf(i)) || text.includes(escaped(secretOf(i)));
  assert.deepEqual(Object.keys(cases).filter(leaks), []);
}

test('with no configuration, the daemon stores and logs no credential', async (t) => {
  const daemon = await startDaemon(t);
  assert.equal((await daemon.send(inputOf(CREDENTIALS))).rejected, 4);
  await daemon.stop();
  assertNoLeak(CREDENTIALS, daemon.out, daemon.stderr);
});

test('kill -9 leaves no secret in the state, nor does the recovery', async (t) => {
  const cwd = scratchDir();
  const config = { rules: RULES, state: 'state' };
  const killed = await startConfigured(t, config, { cwd });
  await killed.send(inputOf(CONFIGURED));
  await killed.kill();
  assertNoLeak(CONFIGURED, cwd, killed.stderr);

  const daemon = await startConfigured(t, config, { cwd });
  await daemon.stopWithOneSegment();
  assertNoLeak(CONFIGURED, cwd, daemon.stderr);
});

test('convert -c redacts the same', async () => {
  const { dir, stderr } = await convertWithRules(RULES, inputOf(CONFIGURED));
  assertNoLeak(CONFIGURED, dir, stderr);
});

test('a collector redacts what its host did not', async (t) => {
  const fleet = await startFleet(t, { host: { redact_credentials: false } });
  await fleet.host.send(inputOf(CREDENTIALS));
  await collected(fleet);
  assertNoLeak(CREDENTIALS, fleet.collector.out, fleet.collector.stderr);
});

test('tailed files are redacted, the scripts of a v8.log too', async (t) => {
  const cases = {
    NDJSON: (secret) => ndjson([X('a', 0, 1, { args: { password: secret, note: WITNESS } })]),
    'v8.log': (secret) =>
      HEADER +
      code('f', 0x1000, { at: `/a.js?token=${secret}:1:1` }) +
      tick(1, [0x1010]) +
      tick(1001, [0x1010]),
  };
  const logs = tailedDir(t);
  Object.values(cases).forEach((text, i) =>
    fs.writeFileSync(logs.file(`${i}.log`), text(secretOf(i))),
  );
  const daemon = await logs.start({ args: ['--rotate', '50ms'] });
  const finished = () =>
    daemon
      .files()
      .map((name) => bytesUnder(path.join(logs.out, name)))
      .join();
  await daemon.until(() => [WITNESS, '/a.js'].every((text) => finished().includes(text)), 'both');
  await daemon.stop();
  assertNoLeak(cases, logs.out, daemon.stderr);
});

const LOGIN = X('GET /?token=abc&page=2', 0, 1, {
  args: {
    password: 1234,
    cookies: { a: 'b' },
    hasPassword: true,
    tokens: 7,
    email: 'kept',
    user: { email: 'a@b' },
  },
});

test('the replacement is visible, and what is around it stays', async (t) => {
  await inPerfetto(t, await convertWithRules(RULES, [LOGIN]), ({ slices }) =>
    assert.deepEqual(named(slices, 'GET /?token=[redacted]&page=2').args, {
      password: '[redacted]',
      cookies: '[redacted]',
      hasPassword: true,
      tokens: 7n,
      email: 'kept',
      'user.email': '[redacted]',
    }),
  );
});

test('plain convert and "redact_credentials": false leave credentials', async (t) => {
  const off = ['-c', configFile({ redact_credentials: false })];
  await inPerfetto(t, [await convert([LOGIN]), await convertWithFlags(off, [LOGIN])], (...traces) =>
    traces.forEach(({ slices }) => assert.equal(named(slices, LOGIN.name).args.password, 1234n)),
  );
});

test('a text loses its secrets and nothing else, also when it is redacted again', async (t) => {
  const examples = fs
    .readFileSync(new URL('secrets.txt', import.meta.url), 'utf8')
    .split('\n')
    .filter((line) => line && !line.startsWith('# '))
    .map((line) => line.replaceAll('␊', '\n').replaceAll('␍', '\r'));
  const texts = examples.map((text) => text.replace(/[«»]/g, ''));
  const expected = examples.map((text) => text.replace(/«[^»]*»/g, '[redacted]'));
  const events = [...texts, ...expected].map((text, i) => X('a', i, 1, { args: { text } }));
  await inPerfetto(t, await convertWithRules([], events), ({ slices }) =>
    assert.deepEqual(
      slices.map(({ args }) => args.text),
      [...expected, ...expected],
    ),
  );
});
