// The demo's shop. It has no tracing code, and calls the stock service at $STOCK_URL.

import { serve } from './serve.mjs';
import { findRepeatCustomers, listLargestOrders } from './shop.mjs';

const BASKET_ITEMS = 12;
const REGIONS = ['north', 'south', 'east', 'west'];

/** Slow on purpose: it asks for one item at a time. */
async function showBasket() {
  const items = [];
  for (let id = 1; id <= BASKET_ITEMS; id++) {
    const response = await fetch(`${process.env.STOCK_URL}/stock/${id}`);
    items.push(await response.json());
  }
  return items;
}

serve({
  basket: showBasket,
  orders: listLargestOrders,
  report: () => REGIONS.map(findRepeatCustomers),
});
