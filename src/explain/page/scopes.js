// A graph as a tree of name scopes. An edge belongs to the innermost scope that holds both its ends, and there links
// the two children that hold them.
"use strict";

const newScope = (label, children = []) => ({label, children, isOpen: false});

/** `items` have a `name`, and `inputs` that index them. Returns the root, and the leaf of each item that `isShown`. */
function scopesOf(items, isShown) {
  const root = newScope("");
  const byPath = new Map();
  const leaves = items.map((item, index) => {
    if (!isShown(item)) return null;
    const parts = item.name.split("/").filter(Boolean);
    const leaf = {label: parts.pop() ?? item.name, item, index};
    let scope = root;
    let path = "";
    for (const part of parts.slice(0, 64)) {
      path += `/${part}`;
      if (!byPath.has(path)) scope.children.push(byPath.set(path, newScope(part)).get(path));
      scope = byPath.get(path);
    }
    scope.children.push(leaf);
    return leaf;
  });
  root.children = root.children.map(withoutLoneScopes);
  linkChildren(root, leaves);
  gatherSeries(root);
  linkChildren(root, leaves);
  return {root, leaves};
}

/** A scope with one child is that child, under a longer label. */
function withoutLoneScopes(entry) {
  if (!entry.children) return entry;
  entry.children = entry.children.map(withoutLoneScopes);
  return entry.children.length > 1 ?
    entry :
    Object.assign(entry.children[0], {label: `${entry.label}/${entry.children[0].label}`});
}

/** Sets each entry's `parent`, `depth`, `items`, and `targets`: the siblings that read it. */
function linkChildren(root, leaves) {
  (function adopt(entry, parent, depth) {
    Object.assign(entry, {parent, depth, targets: new Set()});
    entry.items = entry.children ? entry.children.flatMap((child) => adopt(child, entry, depth + 1)) : [entry.item];
    return entry.items;
  })(root, null, 0);

  for (const leaf of leaves.filter(Boolean)) {
    for (const input of leaf.item.inputs) {
      let [from, to] = [leaves[input], leaf];
      if (!from || from === to) continue;
      while (from.parent !== to.parent) {
        if (from.depth > to.depth)
          from = from.parent;
        else
          to = to.parent;
      }
      from.targets.add(to);
    }
  }
}

/** Folds numbered copies that lie side by side, such as a detector's 90 classes, into a scope of their own. */
function gatherSeries(scope) {
  const SHORTEST = 8;
  for (const child of scope.children)
    if (child.children) gatherSeries(child);
  const ranks = ranksOf(scope.children);
  const stem = (child) => child.label.replace(/_?\d+/g, "");
  const series = groupBy(scope.children, (child) => `${ranks.get(child)} ${stem(child)}`);
  if (series.size === 1) return;
  scope.children = [...series.values()].flatMap(
    (members) => (members.length < SHORTEST ? members : [newScope(`${stem(members[0])} ×${members.length}`, members)]));
}

/** The row of each of a scope's children. Edges run downwards, but for those that close a cycle. */
function ranksOf(children) {
  const order = [];
  const seen = new Set();
  const hasSource = new Set(children.flatMap((child) => [...child.targets]));
  for (const start of [...children.filter((child) => !hasSource.has(child)), ...children]) {
    const path = [];
    const enter = (entry) => !seen.has(entry) && seen.add(entry) && path.push([entry, entry.targets.values()]);
    for (enter(start); path.length > 0;) {
      const next = path.at(-1)[1].next();
      if (next.done)
        order.unshift(path.pop()[0]);
      else
        enter(next.value);
    }
  }

  const places = new Map(order.map((entry, place) => [entry, place]));
  const later = (entry) => [...entry.targets].filter((target) => places.get(target) > places.get(entry));
  const ranks = new Map(order.map((entry) => [entry, 0]));
  for (const entry of order)
    for (const target of later(entry)) ranks.set(target, Math.max(ranks.get(target), ranks.get(entry) + 1));
  // What reads nothing waits just above its first reader.
  for (const entry of order)
    if (!hasSource.has(entry) && entry.targets.size > 0)
      ranks.set(entry, least([...entry.targets], (target) => ranks.get(target)) - 1);
  return ranks;
}
