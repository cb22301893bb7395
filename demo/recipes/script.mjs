// A script to profile. It knows nothing of traced.

import { findRepeatCustomers, listLargestOrders } from '../shop.mjs';

function writeReport() {
  return `${listLargestOrders().length} large orders, ${findRepeatCustomers().length} repeats`;
}

const reports = ['north', 'south', 'east', 'west'].map(writeReport);
console.log(reports[0]);
