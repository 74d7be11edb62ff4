// Making elements. Text always goes in as text, so no name or label can become markup.

const $ = (selector) => document.querySelector(selector);
const $$ = (selector) => [...document.querySelectorAll(selector)];

// "on..." attributes are listeners. Attributes that are false or missing, and such children, are left out.
function el(tag, attributes = {}, ...children) {
  const isSvg = tag === "svg" || tag === "path";
  const element = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return fill(element, ...children);
}

function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

const fillOptions = (select, pairs) => fill(select, pairs.map(([value, text]) => el("option", { value }, text)));
const number = (value) => value.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const range = (count) => Array.from({ length: count }, (_, i) => i);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const scoreText = (score) => (Number.isFinite(score) ? score.toFixed(2) : "low");
