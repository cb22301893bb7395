// The thread's one client. Of several copies of this package, the first to load serves them all, so
// that nothing is recorded twice.
'use strict';

const CLIENT = Symbol.for('traced.client.1');

if (!(CLIENT in process)) Object.defineProperty(process, CLIENT, { value: require('./client.js') });

/** @type {typeof import('./client.js')} */
module.exports = Reflect.get(process, CLIENT);
