/** Anything that `JSON.stringify` takes. BigInts are sent as text. */
export type Args = object;

export interface Options {
  /** The process's name in the viewers. By default, that of the main script. */
  name?: string;
  /** A path, `unix:PATH` or `tcp:HOST:PORT`. By default `$TRACED_SOCKET`, or the local daemon. */
  address?: string;
  /** How much may wait for the daemon before new events are dropped. By default, 4 MiB. */
  bufferBytes?: number;
}

export interface HttpOptions {
  /** Names a request's span, by default `METHOD /path`. */
  name?: (method: string, path: string) => string;
}

export interface RuntimeOptions {
  /** How often the event loop's delay is reported. By default, 1000. */
  intervalMs?: number;
}

export interface ProfileOptions {
  /** The time between samples. By default 1000, or what the preload uses. */
  intervalUs?: number;
}

export interface HeapProfileOptions {
  /** `live`, the default, shows what is in use. `allocated` shows all that is allocated. */
  type?: 'live' | 'allocated';
  /** The mean number of bytes between samples. By default 32768, or what the preload uses. */
  intervalBytes?: number;
}

export interface Stats {
  /** Whether the current connection has accepted a write. */
  connected: boolean;
  /** What the daemon has yet to accept. */
  bufferedBytes: number;
  /** The spans, instants, counters and batches of samples dropped since the start. */
  dropped: number;
}

/** Optional. Call it first: a new name or address makes a new connection. */
export function configure(options: Options): void;

/**
 * Calls `fn`, and records the time until it returns or its promise settles. Spans that start
 * meanwhile in the same async context are its children. `args` is read at the end.
 */
export function span<T>(name: string, args: Args | null | undefined, fn: () => T): T;
export function span<T>(name: string, fn: () => T): T;

/** Marks a moment, inside the current span if there is one. */
export function instant(name: string, args?: Args): void;

/** The id of the current trace, for log lines. There is none outside a span or a request. */
export function traceId(): string | undefined;

/** Adds args to the current span, which may be a request's or OpenTelemetry's. */
export function setAttributes(attributes: Record<string, unknown>): void;

/** Records a number, or one for each series. */
export function counter(name: string, value: number | Record<string, number>): void;

/** Makes a span of each request to any HTTP, HTTPS or HTTP/2 server. Returns how to stop. */
export function traceHttp(options?: HttpOptions): () => void;

/** Records the event loop's delay, the heap's size and the garbage collector's pauses. Returns how to stop. */
export function traceRuntime(options?: RuntimeOptions): () => void;

/** Streams this thread's CPU samples. */
export const profile: {
  /** Returns whether it is sampling: it is not under Bun or Deno, or without Node's inspector. */
  start(options?: ProfileOptions): boolean;
  stop(): void;
};

/** Sends profiles of what this thread allocates from now on. Each forces a full collection. */
export const heapProfile: {
  /** Returns whether it is sampling. It is not where `profile` cannot, or beside `--heap-prof`. */
  start(options?: HeapProfileOptions): boolean;
  /** Sends a last profile. */
  stop(): void;
};

/** Hands over now what the socket takes without waiting, with the begins of open spans. */
export function flush(): void;

export function stats(): Stats;
