// The service's name, as OpenTelemetry's variables or its package give it.
'use strict';

const fs = require('node:fs');
const path = require('node:path');
const { variable } = require('./environment.js');

const RESOURCE_NAME = /(?:^|,)\s*service\.name\s*=\s*([^,]*[^,\s])/;

function packageNameIn(/** @type {string} */ dir) {
  try {
    const { name } = JSON.parse(fs.readFileSync(path.join(dir, 'package.json'), 'utf8').trim());
    return typeof name === 'string' ? name : undefined;
  } catch {
    return undefined;
  }
}

function mainScript() {
  // pm2 starts a script of its own, which loads the service.
  const isPm2 = /ProcessContainer\w*\.js$/.test(process.argv[1] ?? '');
  const script = (isPm2 && variable('pm_exec_path')) || process.argv[1];
  try {
    return fs.realpathSync(script);
  } catch {
    return script;
  }
}

function serviceName() {
  const given =
    variable('OTEL_SERVICE_NAME') ||
    RESOURCE_NAME.exec(variable('OTEL_RESOURCE_ATTRIBUTES') ?? '')?.[1];
  const script = given ? undefined : mainScript();
  if (!script) return given;
  // `node .` names a directory.
  for (let dir = path.resolve(script); ; dir = path.dirname(dir)) {
    const name = packageNameIn(dir);
    if (name) return name;
    if (dir === path.dirname(dir)) return path.parse(script).name;
  }
}

module.exports = { serviceName };
