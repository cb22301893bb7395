// Loads a file with speedscope's own importer, and does nothing more with it.
import assert from 'node:assert/strict';
import { loadImporter } from '../system/support/speedscope.mjs';

const importFile = await loadImporter();
assert.ok((await importFile(process.argv[2])).profiles.length > 0);
