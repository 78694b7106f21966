/** This turn's part of a cost that the program reports for its whole session. A total that fell has started again. */
export function costOfTurn(total: number, resume: Record<string, string> | undefined): number {
  const before = Number(resume?.cost ?? 0);
  return Number((total >= before ? total - before : total).toFixed(9));
}
