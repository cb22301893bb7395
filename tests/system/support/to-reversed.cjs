// Koa's router calls Array#toReversed, which Debian's Node 18 lacks. Load this before it.

if (!Array.prototype.toReversed) {
  Object.defineProperty(Array.prototype, 'toReversed', {
    value() {
      return [...this].reverse();
    },
  });
}
