// Merging two people's changes to one text, line by line, as diff3 does.

export const MARKS = ["<<<<<<< yours", "=======", ">>>>>>> theirs"];
/** Of the table that finds the common lines. Past it, all between the first and last change counts as changed. */
const CELLS_MAX = 4e6;

/** For each line of `base` that a longest common subsequence keeps, its place in `other`. */
export function keptLines(base, other) {
  const kept = new Map();
  let start = 0, rows = base.length, columns = other.length;
  for (; start < rows && start < columns && base[start] === other[start]; start++) {
    kept.set(start, start);
  }
  while (rows > start && columns > start && base[rows - 1] === other[columns - 1]) {
    kept.set(--rows, --columns);
  }
  rows -= start;
  columns -= start;
  if (rows * columns > CELLS_MAX) {
    return kept;
  }
  const lengths = Array.from({ length: rows + 1 }, () => new Uint16Array(columns + 1));
  const same = (row, column) => base[start + row] === other[start + column];
  for (let row = rows - 1; row >= 0; row--) {
    for (let column = columns - 1; column >= 0; column--) {
      lengths[row][column] = same(row, column) ? lengths[row + 1][column + 1] + 1
        : Math.max(lengths[row + 1][column], lengths[row][column + 1]);
    }
  }
  for (let row = 0, column = 0; row < rows && column < columns;) {
    if (same(row, column)) {
      kept.set(start + row++, start + column++);
    } else if (lengths[row + 1][column] >= lengths[row][column + 1]) {
      row++;
    } else {
      column++;
    }
  }
  return kept;
}

const equal = (a, b) => a.length === b.length && a.every((line, at) => line === b[at]);

function choose(base, yours, theirs) {
  if (equal(base, yours)) {
    return theirs;
  }
  return equal(base, theirs) || equal(yours, theirs) ? yours : [MARKS[0], ...yours, MARKS[1], ...theirs, MARKS[2]];
}

/** Takes the base, yours and theirs. Where both changed the same lines, both are there, between the MARKS. */
export function merge(...texts) {
  const all = texts.map(text => [...text.split("\n"), null]); // The null is a last line that all have.
  const [base, yours, theirs] = all, inYours = keptLines(base, yours), inTheirs = keptLines(base, theirs);
  const pieces = [];
  let from = [0, 0, 0];
  base.forEach((line, at) => {
    if (inYours.has(at) && inTheirs.has(at)) {
      const to = [at, inYours.get(at), inTheirs.get(at)];
      pieces.push(choose(...all.map((lines, side) => lines.slice(from[side], to[side]))), line);
      from = to.map(place => place + 1);
    }
  });
  return pieces.flat().slice(0, -1).join("\n");
}
