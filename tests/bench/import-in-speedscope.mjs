// Loads a file with speedscope's own importer, and does nothing more with it.
import assert from 'node:assert/strict';
import { importInSpeedscope } from '../system/support/speedscope.mjs';

assert.ok((await importInSpeedscope(process.argv[2])).profiles.length > 0);
