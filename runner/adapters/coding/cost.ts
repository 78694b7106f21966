/** This turn's part of a cost that the program reports as a running total. A total that fell has started again. */
export function costOfTurn(total: number, before: number): number {
  return Number((total >= before ? total - before : total).toFixed(9));
}
