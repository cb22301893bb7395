// Tells this client's own frames from the application's.
'use strict';

const path = require('node:path');
const { pathToFileURL } = require('node:url');

const OWN_FILES = [__dirname + path.sep, `${pathToFileURL(__dirname)}/`];

/** @type {(frame: { url: string }) => boolean} */
const isOwn = ({ url }) => OWN_FILES.some((dir) => url.startsWith(dir));

module.exports = { isOwn };
