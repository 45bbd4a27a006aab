// Small helpers for the page. Names reach it only as text nodes and on canvases, never as markup.

/** @param {string} selector */
export const $ = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/** @param {string} selector */
export const $$ = (selector) => /** @type {HTMLElement[]} */ (Array.from(document.querySelectorAll(selector)));

/** @param {string} selector */
export const inputAt = (selector) => /** @type {HTMLInputElement} */ ($(selector));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/**
 * @param {string} text
 * @param {() => void} onclick
 */
export const link = (text, onclick) => make("button", { className: "link", onclick }, text);

/** @param {string} text */
export const faint = (text) => make("span", { className: "faint" }, text);

/** @param {string} text Such as a long query, of which two lines are shown. */
export const clamped = (text) => make("div", { className: "clamped", title: text }, text);

/** @param {string} text */
export const warning = (text) => make("p", { className: "warning" }, text);

/** @param {string} name Of a colour in style.css. */
export function swatch(name) {
  const element = make("span", { className: "swatch" });
  element.style.background = `var(--${name})`;
  return element;
}

/** Looks up the colours of style.css as the theme now has them. */
export function palette() {
  const style = getComputedStyle(document.documentElement);
  /** @type {Record<string, string>} */
  const known = {};
  return (/** @type {string} */ name) => (known[name] ??= style.getPropertyValue(`--${name}`));
}

/**
 * A cell with a bar for its part of the whole.
 * @param {string} text
 * @param {number} part
 * @param {number} whole
 */
export function costCell(text, part, whole) {
  const cell = make("td", { className: "number cost" }, text);
  cell.style.setProperty("--part", `${whole > 0 ? (100 * part) / whole : 0}%`);
  cell.dataset.value = String(part);
  return cell;
}

/**
 * Clears a canvas, sized for the screen's density, to be drawn on in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
export function freshContext(canvas, width, height) {
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  canvas.style.height = `${height}px`;
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = '11px ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace';
  context.textBaseline = "middle";
  return context;
}

const LETTER_WIDTH = 6.65;

/**
 * Writes as much of a name as fits in a box. Coloured boxes are light in both themes.
 * @param {CanvasRenderingContext2D} context
 * @param {string} name
 * @param {number} x
 * @param {number} y Of its middle.
 * @param {number} width
 */
export function drawName(context, name, x, y, width, ink = "#14171c") {
  const room = Math.floor((width - 8) / LETTER_WIDTH);
  if (room < 3) return;
  context.fillStyle = ink;
  context.fillText(name.length > room ? `${name.slice(0, room - 1)}…` : name, x + 4, y, width - 6);
}

/**
 * @param {MouseEvent} event
 * @param {string} text Empty to hide it.
 */
export function showTip(event, text) {
  const tip = $("#tip");
  tip.hidden = text === "";
  tip.textContent = text.slice(0, 2000);
  tip.style.left = "0";
  const { width, height } = tip.getBoundingClientRect();
  const below = event.clientY + 18 + height < innerHeight;
  tip.style.left = `${Math.max(Math.min(event.clientX + 12, innerWidth - width - 20), 0)}px`;
  tip.style.top = `${below ? event.clientY + 18 : event.clientY - height - 10}px`;
}

/** @param {string} chosen "light", "dark", or anything else for the system's. */
export function setTheme(chosen) {
  const dark = chosen === "dark" || (chosen !== "light" && matchMedia("(prefers-color-scheme: dark)").matches);
  document.documentElement.dataset.theme = dark ? "dark" : "light";
}

export const otherTheme = () => (document.documentElement.dataset.theme === "dark" ? "light" : "dark");

/** @param {() => Promise<void>} open */
export function startPage(open) {
  setTheme("");
  const hint = "Export it again, or open it in a newer browser.";
  open().then(
    () => (document.body.dataset.ready = ""),
    (error) => $("#warnings").append(warning(`This page cannot be read (${error}). ${hint}`)),
  );
}

/**
 * Makes a function that runs its argument only when one of the keys differs from the last call's.
 * @template T
 * @returns {(keys: unknown[], compute: () => T) => T}
 */
export function memo() {
  /** @type {?{keys: unknown[], value: T}} */
  let last = null;
  return (keys, compute) => {
    if (!last?.keys.every((key, index) => key === keys[index])) last = { keys, value: compute() };
    return /** @type {{value: T}} */ (last).value;
  };
}
