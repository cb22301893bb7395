// The service that the demo's shop calls. It has no tracing code either.

import { setTimeout as sleep } from 'node:timers/promises';
import { serve } from './serve.mjs';

const LOOKUP_MS = 6;

serve({ stock: () => sleep(LOOKUP_MS, { left: 3 }) });
