// A large real program to profile: the TypeScript compiler checks and compiles a file, in memory,
// until the v8.log that this process writes is big enough.
//
//   node --prof ... typescript.cjs SOURCE LOG MIN_BYTES

const fs = require('node:fs');
const ts = require('typescript');

const [source, log, minBytes] = process.argv.slice(2);

do {
  const program = ts.createProgram([source], { allowJs: true, declaration: true, outDir: 'out' });
  ts.getPreEmitDiagnostics(program);
  program.emit(undefined, () => {});
} while (fs.statSync(log).size < Number(minBytes));
