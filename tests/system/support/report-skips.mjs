// A reporter for `node --test` that gives one line: what was skipped, and how to run it. A test's
// reason for being skipped is "WHAT IT NEEDS" or "WHAT IT NEEDS: HOW TO GET THAT".

export default async function* reportSkips(events) {
  const byRemedy = new Map();
  let [total, skipped] = [0, 0];
  for await (const { type, data } of events) {
    if (type !== 'test:pass' && type !== 'test:fail') continue;
    total++;
    if (!data.skip) continue;
    skipped++;
    const [need, ...remedy] = (data.skip === true ? 'no reason given' : data.skip).split(': ');
    const needs = byRemedy.get(remedy.join(': ')) ?? new Map();
    byRemedy.set(remedy.join(': '), needs.set(need, (needs.get(need) ?? 0) + 1));
  }
  const parts = Array.from(byRemedy, ([remedy, needs]) => {
    const list = Array.from(needs, ([need, count]) => `${need} (${count})`).join(', ');
    return remedy ? `${list}: ${remedy}` : list;
  });
  yield `Skipped ${skipped} of ${total} system tests${skipped ? '. ' : ''}${parts.join('; ')}.\n`;
}
