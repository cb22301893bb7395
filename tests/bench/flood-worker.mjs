// Floods from a thread of its own until it is told to stop, and posts the number of events.
import { parentPort, workerData } from 'node:worker_threads';
import { flood } from './flood.mjs';

let isOver = false;
parentPort.once('message', () => (isOver = true));
parentPort.postMessage(await flood(workerData, () => !isOver));
