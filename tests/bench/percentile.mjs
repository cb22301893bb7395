/** The least of `values` that `percent` of them do not exceed. */
export const percentile = (values, percent) =>
  [...values].sort((a, b) => a - b)[Math.ceil((values.length * percent) / 100) - 1];
