// The planted causes, in the words of `traced why --json`. `in` is 'front' or 'back'.

export const cpu = (name, where = 'front') => ({ kind: 'cpu', in: where, function: name });
export const gc = (name) => ({ kind: 'gc', in: 'front', function: name, lap: 'gc' });
export const blocked = (name) => ({ kind: 'blocked', in: 'front', function: name });
/** The loop was held before the request's span began. */
export const queued = (name) => ({ ...blocked(name), isQueued: true });
/** `lap` is the front's stopwatch around the calls. */
export const call = (lap, span, calls = 1) => ({ kind: 'wait', in: 'back', lap, span, calls });
/** A wait that has no span. */
export const waitOn = (lap, on, peer) => ({ kind: 'wait', in: 'front', lap, on, peer });
