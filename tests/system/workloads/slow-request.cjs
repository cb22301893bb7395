// A service that sends its spans with the Node sender. Each line of standard input is the
// milliseconds of CPU that one request takes, and is answered with "done".

const readline = require('node:readline');
const { span, flush } = require('../../../clients/node');

function renderSlowly(ms) {
  let x = 1;
  for (const end = performance.now() + ms; performance.now() < end;) {
    for (let i = 0; i < 100_000; i++) x = (x * 31 + i) & 0xffffff;
  }
  return x;
}

async function serve() {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    span('request', () => renderSlowly(Number(line)));
    await flush();
    console.log('done');
  }
}

serve();
