// Ten rules of the usual kinds.
// They drop little on purpose: the writing that a drop saves would hide the cost of the rules.
export const TEN_RULES = [
  { redact: ['email', 'args.user.name', { pattern: 'sk_live_\\w+' }] },
  { drop: "name in ['GET /health', 'GET /metrics']" },
  { drop: "cat == 'node.fs.sync' and dur < 50us" },
  { drop: "name ~ '^(Paint|Verifier)' and dur < 10us" },
  { drop: "args.level == 'debug'" },
  { drop: "thread == 'MemoryInfra'" },
  { keep: "process != 'cron'" },
  { rename: '/\\d+(?=/|$)', to: '/:id' },
  { rename: '<.*>', to: '<>' },
  { hide_frames: '^node:internal' },
];
