// The process's environment variables.
'use strict';

/** pm2 hands its cluster's processes theirs as JSON, and unpacks that only after the preloads. */
function packedByPm2() {
  try {
    return JSON.parse(process.env.pm2_env ?? '{}');
  } catch {
    return undefined;
  }
}

/** @returns {string | undefined} */
function variable(/** @type {string} */ name) {
  const packed = packedByPm2()?.[name];
  return packed == null ? process.env[name] : String(packed);
}

module.exports = { variable };
