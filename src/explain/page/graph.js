// One pane with a graph, whose scopes open and close. Items have a `name`, `inputs`, a `title`, a `tone` and a `time`.
"use strict";

function pathOf({spots}) {
  const points = spots.flatMap(
    (spot, i) => [
      [spot.x, spot.y - spot.rowHeight / 2],
      [spot.x, spot.y + (i + 1 < spots.length ? spot.rowHeight : -spot.height) / 2],
  ]);
  points[0][1] = spots[0].y + spots[0].height / 2;
  return points
    .map(([x, y], i) => {
      if (i === 0) return `M${x} ${y}`;
      const [fromX, fromY] = points[i - 1];
      const middle = (fromY + y) / 2;
      if (i % 2 === 1) return y === fromY ? "" : `V${y}`;
      return `C${fromX} ${middle} ${x} ${middle} ${x} ${y}`;
    })
    .join("");
}

function arrowOf({spots, runsBack}) {
  const {x, y, height} = runsBack ? spots[0] : spots.at(-1);
  return runsBack ? `M${x} ${y + height / 2}l-3.5 5h7z` : `M${x} ${y - height / 2}l-3.5 -5h7z`;
}

class GraphPane {
  #items;
  #noun;
  #listeners;
  #tree;
  #selected = new Set();
  #scale = 1;
  #canvas = html("div", {class: "canvas"});

  /** `listeners(index)` gives those of an item's box. */
  constructor(title, noun, items, listeners) {
    [this.#items, this.#noun, this.#listeners] = [items, noun, listeners];
    const button = (label, name, click) => html("button", {click, "aria-label": name}, label);
    const controls = [
      button("−", "Zoom out", () => this.#zoom(this.#scale / 1.3)),
      button("+", "Zoom in", () => this.#zoom(this.#scale * 1.3)),
      button(
        "Fit", "Fit",
        () => this.#zoom(Math.min(
          1, (this.#canvas.clientWidth - 4) / this.#tree.root.width,
          (this.#canvas.clientHeight - 4) / this.#tree.root.height))),
    ];
    this.element =
      html("div", {class: "pane"}, html("div", {class: "row"}, html("h3", {}, title), controls), this.#canvas);
    this.#letDrag();
  }

  /** Starts afresh, with the largest scopes open until there is something to see. */
  show(isShown) {
    const ENOUGH = 12;
    this.#tree = scopesOf(this.#items, isShown);
    for (let closed = [this.#tree.root], visible = 1; closed.length > 0 && visible < ENOUGH;) {
      const scope = closed.sort((a, b) => a.items.length - b.items.length).pop();
      scope.isOpen = true;
      visible += scope.children.length - 1;
      closed.push(...scope.children.filter((child) => child.children));
    }
    this.#draw();
    requestAnimationFrame(() => {
      this.#zoom(Math.min(Math.max((this.#canvas.clientWidth - 4) / this.#tree.root.width, 0.7), 1));
      if (this.#selected.size === 0)
        this.#canvas.scrollTo(this.#startOf(this.#tree.root) * this.#scale - this.#canvas.clientWidth / 2, 0);
    });
  }

  /** Marks some items, and brings the first that is shown into view. */
  select(indices) {
    const leaves = indices.map((index) => this.#tree.leaves[index]).filter(Boolean);
    this.#selected = new Set(leaves.map((leaf) => leaf.item));
    for (let scope = leaves[0]?.parent; scope; scope = scope.parent) scope.isOpen = true;
    this.#draw();
    if (leaves.length === 0) return;
    const [box, frame] = [leaves[0].element, this.#canvas].map((element) => element.getBoundingClientRect());
    if (box.top < frame.top || box.bottom > frame.bottom || box.left < frame.left || box.right > frame.right)
      this.#canvas.scrollBy(
        (box.left + box.right - frame.left - frame.right) / 2, (box.top + box.bottom - frame.top - frame.bottom) / 2);
  }

  /** How far from a scope's left its topmost box is. */
  #startOf(scope) {
    const [first] = [...scope.children].sort((a, b) => a.y - a.height / 2 - (b.y - b.height / 2));
    return !first ? 0 : first.isOpen ? first.x - first.width / 2 + this.#startOf(first) : first.x;
  }

  #linesOf(entry) {
    const time = sum(entry.items, (item) => item.time);
    const what = entry.children ? counted(entry.items.length, this.#noun) : shortened(entry.label, 22);
    return [
      entry.children ? `${entry.isOpen ? "▾" : "▸"} ${shortened(entry.label, 34)}` : entry.item.title,
      time > 0 ? `${what} · ${duration(time)}` : what
    ];
  }

  #draw() {
    const {root} = this.#tree;
    layOut(root, (entry) => {
      const [title, remark] = this.#linesOf(entry);
      return 24 +
        (entry.isOpen ? 7.2 * title.length + 6.2 * remark.length : Math.max(7.2 * title.length, 6.2 * remark.length));
    });
    const {scrollLeft, scrollTop} = this.#canvas;
    const size = {width: root.width * this.#scale, height: root.height * this.#scale};
    this.#canvas.replaceChildren(
      svg("svg", {...size, viewBox: `0 0 ${root.width} ${root.height}`}, this.#contentOf(root)));
    this.#canvas.scrollTo(scrollLeft, scrollTop);
  }

  #contentOf(scope) {
    return [
      svg("path", {class: "link", d: scope.routes.map(pathOf).join("")}),
      svg("path", {class: "arrow", d: scope.routes.map(arrowOf).join("")}),
      ...scope.children.map((child) => this.#boxOf(child)),
    ];
  }

  #boxOf(entry) {
    const {x, y, width, height, isOpen} = entry;
    const [title, remark] = this.#linesOf(entry);
    const isSelected = !isOpen && entry.items.some((item) => this.#selected.has(item));
    const style =
      `${entry.children ? "scope" : `item ${entry.item.tone}`}${isOpen ? " open" : ""}${isSelected ? " selected" : ""}`;
    const toggle = (event) => {
      event.stopPropagation();
      if (!event.target.closest(".item")) this.#toggle(entry);
    };
    const centred = {x: width / 2, "text-anchor": "middle"};
    entry.element = svg(
      "g", {
        class: style,
        transform: `translate(${x - width / 2} ${y - height / 2})`,
        ...(entry.children ? {click: toggle} : this.#listeners(entry.index))
      },
      svg("rect", {class: "box", width, height, rx: 7}),
      svg("text", {class: "strong", ...(isOpen ? {x: 10, y: 19} : {...centred, y: 16})}, title),
      svg("text", isOpen ? {x: width - 10, y: 19, "text-anchor": "end"} : {...centred, y: 30}, remark),
      isOpen           ? this.#contentOf(entry) :
        entry.children ? this.#blendOf(entry) :
                         null);
    return entry.element;
  }

  /** A closed scope shows the tones of what it holds. */
  #blendOf({items, width, height}) {
    let x = 7;
    return [...groupBy(items, (item) => item.tone)].sort().map(([tone, same]) => {
      const part = ((width - 14) * same.length) / items.length;
      x += part;
      return svg("rect", {class: `blend ${tone}`, x: x - part, y: height - 5.5, width: part, height: 3});
    });
  }

  /** The scope's head stays under the pointer. */
  #toggle(scope) {
    const before = scope.element.getBoundingClientRect();
    scope.isOpen = !scope.isOpen;
    this.#draw();
    const after = scope.element.getBoundingClientRect();
    this.#canvas.scrollBy((after.left + after.right - before.left - before.right) / 2, after.top - before.top);
  }

  #zoom(scale) {
    const canvas = this.#canvas;
    const [x, y] = [canvas.scrollLeft + canvas.clientWidth / 2, canvas.scrollTop + canvas.clientHeight / 2].map(
      (at) => at / this.#scale);
    this.#scale = Math.min(Math.max(scale, 0.01), 3);
    filled(
      canvas.firstChild, {width: this.#tree.root.width * this.#scale, height: this.#tree.root.height * this.#scale},
      []);
    canvas.scrollTo(x * this.#scale - canvas.clientWidth / 2, y * this.#scale - canvas.clientHeight / 2);
  }

  /** Dragging pans, and is then no click. The wheel zooms with Ctrl, as a pinch does. */
  #letDrag() {
    const canvas = this.#canvas;
    let dragged = 0;
    canvas.addEventListener("pointerdown", () => (dragged = 0));
    canvas.addEventListener("pointermove", ({buttons, movementX, movementY, pointerType}) => {
      if (buttons !== 1 || pointerType !== "mouse") return;
      dragged += Math.hypot(movementX, movementY);
      canvas.scrollBy(-movementX, -movementY);
    });
    canvas.addEventListener("click", (event) => dragged > 4 && event.stopPropagation(), true);
    canvas.addEventListener("wheel", (event) => {
      if (!event.ctrlKey) return;
      event.preventDefault();
      this.#zoom(this.#scale * Math.exp(-event.deltaY / 300));
    }, {passive: false});
  }
}
