// The preload: node --import traced-client/register app.js
'use strict';

try {
  require('./lib/shared.js').startPreload();
} catch (error) {
  console.error(`traced-client: not recording: ${/** @type {Error} */ (error)?.message}`);
}
