// Places the children of an open scope in rows, by Sugiyama's method. An open child is laid out first, and is then one
// large box among its siblings.
"use strict";

const BOX_HEIGHT = 40;
const SCOPE_HEAD = 28;
const SCOPE_MARGIN = 14;

/**
 * Sets `width` and `height`. An open scope also gets `routes`, and its children `x` and `y`: their centres within it.
 */
function layOut(entry, widthOf) {
  Object.assign(entry, {width: widthOf(entry), height: BOX_HEIGHT});
  if (!entry.isOpen) return;
  for (const child of entry.children) layOut(child, widthOf);
  const {rows, routes} = rowsOf(entry.children);
  untangle(rows);
  align(rows);

  const all = rows.flat();
  const left = least(all, (spot) => spot.x - spot.width / 2);
  const breadth = all.length > 0 ? most(all, (spot) => spot.x + spot.width / 2) - left : 0;
  entry.width = Math.max(entry.width, breadth + 2 * SCOPE_MARGIN);
  const ROW_GAP = 22;
  let top = entry.parent ? SCOPE_HEAD + 4 : SCOPE_MARGIN;
  for (const row of rows) {
    const height = Math.max(most(row, (spot) => spot.height), 0);
    for (const spot of row)
      Object.assign(spot, {x: spot.x - left + (entry.width - breadth) / 2, y: top + height / 2, rowHeight: height});
    top += height + ROW_GAP;
  }
  Object.assign(entry, {routes, height: Math.max(top - ROW_GAP, 0) + SCOPE_MARGIN});
}

/** An edge that skips rows gets a waypoint in each, so that boxes make room for it. A route lists an edge's spots. */
function rowsOf(children) {
  let waypointsLeft = 20000;
  const ranks = ranksOf(children);
  const rows = Array.from({length: Math.max(most(children, (child) => ranks.get(child)) + 1, 0)}, () => []);
  const enter = (spot, rank) => rows[rank].push(Object.assign(spot, {above: [], below: []})) && spot;
  for (const child of children) enter(child, ranks.get(child));

  const routes = children.flatMap((from) => [...from.targets].map((to) => {
    const [upper, lower] = ranks.get(from) <= ranks.get(to) ? [from, to] : [to, from];
    const spots = [upper];
    for (let rank = ranks.get(upper) + 1; rank < ranks.get(lower) && waypointsLeft-- > 0; rank++)
      spots.push(enter({width: 0, height: 0}, rank));
    spots.push(lower);
    for (let i = 1; i < spots.length; i++) {
      spots[i].above.push(spots[i - 1]);
      spots[i - 1].below.push(spots[i]);
    }
    return {spots, runsBack: upper !== from};
  }));
  return {rows, routes};
}

/** Calls `visit` with each row and the side that it follows, downwards and upwards in turn. */
function sweepRows(rows, times, visit) {
  for (let i = 0; i < times; i++)
    for (const row of i % 2 ? [...rows].reverse() : rows) visit(row, i % 2 ? "below" : "above");
}

const meanX = (spots, otherwise) => (spots.length > 0 ? sum(spots, (spot) => spot.x) / spots.length : otherwise);

/** Orders each row by where its neighbours are, which undoes most crossings. */
function untangle(rows) {
  const number = (row) => row.forEach((spot, place) => (spot.x = place - row.length / 2));
  rows.forEach(number);
  sweepRows(rows, 5, (row, side) => {
    for (const spot of row) spot.x = meanX(spot[side], spot.x);
    number(row.sort((a, b) => a.x - b.x));
  });
}

/** Moves each spot as near to its neighbours as the order allows: spots that collide move as one block. */
function align(rows) {
  const GAP = 14;
  const boxesAmong = (spots) => (spots.some((spot) => spot.width > 0) ? spots.filter((spot) => spot.width > 0) : spots);
  sweepRows(rows, 7, (row, side) => {
    const blocks = [];
    let offset = 0;
    for (const spot of row) {
      spot.offset = offset + spot.width / 2;
      offset += spot.width + GAP;
      // Boxes outweigh waypoints, so that a chain stays straight and what skips it bends.
      const weight = spot.width > 0 ? 1 : 1e-3;
      let block = {count: 1, weight, shift: meanX(boxesAmong(spot[side]), spot.x) - spot.offset};
      while (blocks.length > 0 && blocks.at(-1).shift > block.shift) {
        const other = blocks.pop();
        const total = other.weight + block.weight;
        block = {
          count: other.count + block.count,
          weight: total,
          shift: (other.shift * other.weight + block.shift * block.weight) / total
        };
      }
      blocks.push(block);
    }
    blocks.flatMap(({count, shift}) => Array(count).fill(shift))
      .forEach((shift, place) => (row[place].x = shift + row[place].offset));
  });
}
