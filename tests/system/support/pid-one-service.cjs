// A service that spins in a function named after it, sends a span for that time, prints the
// receipt, and stays until SIGTERM. Like any program in a container, it knows only its own pid.

const net = require('node:net');

// The kernel gives pid 1 no default action for it.
process.on('SIGTERM', () => process.exit());

const name = process.argv[2];
const nowUs = () => Number(process.hrtime.bigint() / 1000n);
const work = new Function(
  'nowUs',
  `return function ${name}Work(until) {
    let sum = 0;
    while (nowUs() < until) for (let i = 0; i < 1e5; i++) sum += Math.sqrt(i);
    return sum;
  }`,
)(nowUs);

// The margins allow for the error in a log's estimated start.
const pause = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 200);
const ts = nowUs();
pause();
work(nowUs() + 500_000);
pause();

const span = { ph: 'X', name, ts, dur: nowUs() - ts, pid: process.pid, tid: process.pid };
const socket = net.connect('/run/traced/events.sock');
socket.end(JSON.stringify({ ...span, args: { pid: process.pid } })).pipe(process.stdout);
setInterval(() => {}, 60_000);
