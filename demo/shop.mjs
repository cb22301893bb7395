// The shop's work: a quick page, and a report with a performance bug to find.

const orders = Array.from({ length: 10000 }, (_, id) => ({
  id,
  customer: (id * 7919) % 9973,
  cents: (id * 104729) % 20000,
}));

export function listLargestOrders() {
  return orders
    .slice(-4000)
    .filter((order) => order.cents > 10000)
    .sort((a, b) => b.cents - a.cents)
    .slice(0, 50);
}

/** Slow on purpose: it compares every pair, where a Set would need one pass. */
export function findRepeatCustomers() {
  const repeats = [];
  for (let i = 0; i < orders.length; i++) {
    for (let j = 0; j < i; j++) {
      if (orders[i].customer === orders[j].customer) repeats.push(orders[i].customer);
    }
  }
  return repeats;
}
