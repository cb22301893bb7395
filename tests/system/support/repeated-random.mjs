// The same random numbers for each program that is given them.

import { execFileSync } from 'node:child_process';
import path from 'node:path';
import { scratchDir } from './paths.mjs';

const SOURCE = `
#include <stdint.h>
#include <stdlib.h>

uint32_t arc4random(void)
{
	static _Atomic uint32_t calls;

	return ++calls * 2654435761u;
}

void arc4random_buf(void *bytes, size_t len)
{
	while (len--)
		((uint8_t *)bytes)[len] = arc4random() >> 24;
}
`;

let library;

/** The environment in which a program gets them. */
export function repeatedRandom() {
  if (!library) {
    library = path.join(scratchDir(), 'repeated-random.so');
    execFileSync('gcc', ['-shared', '-fPIC', '-xc', '-', '-o', library], { input: SOURCE });
  }
  return {
    LD_PRELOAD: library,
    ASAN_OPTIONS: `${process.env.ASAN_OPTIONS ?? ''}:verify_asan_link_order=0`,
  };
}
