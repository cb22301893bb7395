// Loads a file with the WebAssembly trace processor of Perfetto's UI, and prints its slice count.
import { load } from '../system/support/trace-processor.mjs';

const query = await load(process.argv[2]);
console.log(String(query('select count(*) as slices from slice')[0].slices));
