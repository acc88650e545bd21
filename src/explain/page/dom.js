// Making elements. Strings only ever become text nodes and attribute values, so no name can turn into markup.
"use strict";

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function")
      element.addEventListener(name, value);
    else if (value !== undefined)
      element.setAttribute(name, value);
  }
  for (const child of children.flat(2))
    if (child !== null && child !== false) element.append(child);
  return element;
}

/** An attribute whose value is a function listens for the event of its name. */
const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const note = (...children) => html("p", {class: "note"}, ...children);
const tag = (tone, label = tone) => html("span", {class: `tag ${tone}`}, label);

function card(title, subtitle, controls, ...body) {
  const heading = html("div", {}, html("h2", {}, title), subtitle && note(subtitle));
  return html("section", {class: "card"}, html("header", {}, heading, html("div", {class: "row"}, controls)), ...body);
}

/** From pairs of a term and its value. Those without a value are left out. */
function facts(pairs) {
  return html(
    "dl", {}, pairs.filter(([, value]) => value).map(([term, value]) => [html("dt", {}, term), html("dd", {}, value)]));
}

/** The listeners that show `content()` beside the pointer. */
function tooltip(content) {
  const tip = document.getElementById("tooltip");
  return {
    pointerenter() {
      tip.replaceChildren(content());
      tip.hidden = false;
    },
    pointermove(event) {
      const beside = (at, size, room) => `${Math.max(at + 16 + size > room ? at - 16 - size : at + 16, 0)}px`;
      tip.style.left = beside(event.clientX, tip.offsetWidth, innerWidth);
      tip.style.top = beside(event.clientY, tip.offsetHeight, innerHeight);
    },
    pointerleave: () => (tip.hidden = true),
    pointerdown: () => (tip.hidden = true),
  };
}

/** The step and the node that all views of one explanation point to. Either may be null. */
class Focus {
  #listeners = [];

  listen(listener) {
    this.#listeners.push(listener);
  }

  choose(step, node = null) {
    for (const listener of this.#listeners) listener(step, node);
  }

  /** Keeps the class "selected" on those elements within `root` whose data-step is the chosen one. */
  mark(root) {
    this.listen((step) => {
      for (const element of root.querySelectorAll("[data-step]"))
        element.classList.toggle("selected", element.dataset.step === `${step}`);
    });
  }
}

const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
const most = (items, value) => items.reduce((largest, item) => Math.max(largest, value(item)), -Infinity);
const least = (items, value) => -most(items, (item) => -value(item));

/** A Map from each key to its items, in order of appearance. */
function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}
