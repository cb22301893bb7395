// The route that a web framework chose for a request.
'use strict';

const { withoutIds } = require('./paths.js');

/** On a request: Fastify's request or Koa's context for it. */
const WRAPPER = Symbol('traced wrapper');
/** A route with none of these matches as many segments as it has. */
const OPTIONAL_OR_WILD = /[*?+({]/;

/** Under Express, looking for a property that a request lacks is costly. */
let hasWrappers = false;

/** @type {(request: any, wrapper: unknown) => void} */
function setWrapper(request, wrapper) {
  hasWrappers = true;
  request[WRAPPER] = wrapper;
}

/** The part of `path` at which the router of `route` is mounted. */
function mountPoint(
  /** @type {any} */ request,
  /** @type {string} */ route,
  /** @type {string} */ path,
) {
  const { baseUrl = '' } = request;
  if (baseUrl) return baseUrl;
  // An error that leaves a router takes `baseUrl` with it.
  let end = path.endsWith('/') ? path.length - 1 : path.length;
  for (let i = 0; i < route.length - 1 && end > 0; i++) {
    if (route[i] === '/') end = path.lastIndexOf('/', end - 1);
  }
  const isCertain = end > 0 && !OPTIONAL_OR_WILD.test(route) && request.url === request.originalUrl;
  return isCertain ? path.slice(0, end) : '';
}

function expressRoute(/** @type {any} */ request, /** @type {string} */ path) {
  const pattern = request.route?.path;
  // A list of paths, or a regular expression.
  if (Array.isArray(pattern) || pattern instanceof RegExp)
    return withoutIds(request.baseUrl ?? '') + pattern;
  if (typeof pattern !== 'string') return undefined;
  // Express keeps the text that a mount point matched, and not its pattern.
  const mount = withoutIds(mountPoint(request, pattern, path));
  return mount && pattern === '/' ? mount : mount + pattern;
}

/** @type {(request: any, path: string) => string | undefined} */
function routeOf(request, path) {
  const wrapper = hasWrappers && request[WRAPPER];
  if (!wrapper) return expressRoute(request, path);
  // Fastify warns of a use of `routerPath` in the versions that have `routeOptions`.
  const options = wrapper.routeOptions;
  const route = wrapper._matchedRoute ?? (options ? options.url : wrapper.routerPath);
  return route ? String(route) : expressRoute(request, path);
}

module.exports = { setWrapper, routeOf };
