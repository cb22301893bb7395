// Runs inside the throwaway system: one shell script for each line of input, and one line in reply.

const { spawnSync } = require('node:child_process');
const readline = require('node:readline');

readline.createInterface({ input: process.stdin }).on('line', (line) => {
  const { script, user, input, timeout } = JSON.parse(line);
  const become = [`--reuid=${user}`, `--regid=${user}`, '--init-groups'];
  const result = spawnSync('setpriv', [...become, 'sh', '-ec', script], {
    input,
    timeout,
    encoding: 'utf8',
    maxBuffer: Infinity,
  });
  const { status, signal, stdout, stderr } = result;
  console.log(JSON.stringify({ status: status ?? signal, stdout, stderr }));
});
