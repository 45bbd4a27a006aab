// Usage: viewer.js BROWSER FILE ACTION...
// Opens the viewer or a comparison, and prints what it shows at first and after each action, with the milliseconds that
// each took.
//   press:KEY  search:WORDS  click:SELECTOR  also:SELECTOR  fill:SELECTOR=VALUE  pick:SELECTOR=LABEL
//   box:ROW,X  drag:LANE,X,X  point:LANE,X   where X is a fraction of the width
//   reload:  back:  open:HASH  size:WIDTH,HEIGHT  picture:FILE
import { report } from "./browser.js";

const [browser, file, ...actions] = process.argv.slice(2);

// Notes each name that is written on a canvas, with its colour and that of the box that was drawn before it.
function watchCanvases() {
  const { fillRect, fillText, scale } = CanvasRenderingContext2D.prototype;
  Object.assign(CanvasRenderingContext2D.prototype, {
    scale(...all) {
      this.canvas.names = [];
      scale.apply(this, all);
    },
    fillRect(...all) {
      this.lastFill = this.fillStyle;
      fillRect.apply(this, all);
    },
    fillText(text, ...rest) {
      this.canvas.names.push([text, this.fillStyle, this.lastFill]);
      fillText.call(this, text, ...rest);
    },
  });
}

function view() {
  const all = (selector, read = (it) => it.textContent) => Array.from(document.querySelectorAll(selector), read);
  const value = (id) => Number(document.getElementById(id)?.dataset.value);
  const cell = (it) => (it.dataset.value ? Number(it.dataset.value) : it.textContent);
  const rows = (root) => Array.from(root.querySelectorAll("tbody tr"), (row) => Array.from(row.children, cell));
  const panel = document.querySelector("main > :not([hidden]), #tables");
  const boxes = all(".detail", (it) => [it.textContent.split("  ·  ")[0], Number(it.dataset.value)]);
  const right = (it) => it.getBoundingClientRect().right;
  const isSeen = (it) => {
    const { left, top, height } = it.getBoundingClientRect();
    return it.contains(document.elementFromPoint(left + 5, top + Math.min(height / 2, 9)));
  };
  return {
    hash: location.hash,
    selected: value("selected"),
    matched: value("matched"),
    box: boxes[0],
    boxes,
    drawn: all(".boxes", (it) => it.names ?? []),
    range: all("#range input", (it) => it.value),
    lanes: all("#lanes .lane > :first-child, #lanes > button"),
    laneEnds: all("#lanes button > :last-child", (it) => right(it) <= right(it.parentNode) && it.textContent),
    chosen: all("#lanes [aria-pressed=true]"),
    pressed: all(".bar [aria-pressed=true], [aria-selected=true]"),
    search: all("#search", (it) => it.value)[0],
    legend: all("#legend > span"),
    findings: all("#findings article"),
    banner: all("#banner")[0],
    warnings: all(".warning:not([hidden])"),
    rows: rows(panel),
    tables: Object.fromEntries(Array.from(panel.querySelectorAll(".block[id]"), (it) => [it.id, rows(it)])),
    line: all("main > :not([hidden]) .chosen", (row) => [isSeen(row), ...Array.from(row.children, cell)])[0],
    tip: all("#tip:not([hidden])")[0],
    paper: getComputedStyle(document.body).backgroundColor,
    graphHeight: document.querySelector(".boxes").clientHeight,
    focusMark: getComputedStyle(document.querySelector(".scroller")).outlineStyle,
    overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
    elements: [...new Set(all("*", (it) => it.localName))],
    text: document.body.innerText.slice(0, 20_000),
  };
}

async function spot(page, selector, index, x, y) {
  const element = page.locator(selector).nth(index);
  await element.scrollIntoViewIfNeeded();
  const box = await element.boundingBox();
  return [box.x + x * box.width, box.y + y];
}

const ready = (page) => page.waitForFunction(() => document.body.dataset.ready !== undefined);

function actOn(page) {
  const pair = (text) => [text.slice(0, text.lastIndexOf("=")), text.slice(text.lastIndexOf("=") + 1)];
  const numbers = (text) => text.split(",").map(Number);
  const inLane = (lane, x) => spot(page, "#lanes canvas", lane, x, 5);
  const inGraph = (row, x) => spot(page, ".boxes", 0, x, row * 18 + 9);
  const travel = (hash) =>
    new Promise((resolve) => {
      addEventListener("popstate", () => resolve(), { once: true });
      if (hash) location.hash = hash;
      else history.back();
    });
  return {
    press: (key) => page.keyboard.press(key),
    search: (words) => page.keyboard.press("/").then(() => page.keyboard.type(`${words}\n`)),
    click: (selector) => page.click(selector),
    also: (selector) => page.click(selector, { modifiers: ["Shift"] }),
    fill: (text) => page.fill(...pair(text)).then(() => page.locator(pair(text)[0]).blur()),
    pick: (text) => page.selectOption(pair(text)[0], { label: pair(text)[1] }),
    box: async (text) => page.mouse.click(...(await inGraph(...numbers(text)))),
    point: async (text) => page.mouse.click(...(await inLane(...numbers(text)))),
    async drag(text) {
      const [lane, from, to] = numbers(text);
      await page.mouse.move(...(await inLane(lane, from)));
      await page.mouse.down();
      await page.mouse.move(...(await inLane(lane, to)), { steps: 3 });
      await page.mouse.up();
    },
    reload: () => page.reload().then(() => ready(page)),
    back: () => page.evaluate(travel, ""),
    open: (hash) => page.evaluate(travel, hash),
    size: (text) => page.setViewportSize({ width: numbers(text)[0], height: numbers(text)[1] }),
    picture: (path) => page.screenshot({ path, fullPage: true }),
  };
}

// The time since the last input, or since the page was asked for, at which the next frame has been drawn.
function drawn() {
  return new Promise((resolve) => {
    requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - (globalThis.lastInput ?? 0))));
  });
}

await report(
  browser,
  file,
  async (page) => {
    await ready(page);
    const views = [{ took: await page.evaluate(drawn), ...(await page.evaluate(view)) }];
    await page.setViewportSize({ width: 1200, height: 1000 });
    await page.evaluate(() => {
      const note = (event) => (globalThis.lastInput = event.timeStamp);
      for (const type of ["pointerdown", "keydown"]) addEventListener(type, note);
    });
    for (const action of actions) {
      const [, verb, argument] = action.match(/(\w+):(.*)/s);
      await actOn(page)[verb](argument);
      views.push({ took: await page.evaluate(drawn), ...(await page.evaluate(view)) });
    }
    return { views };
  },
  watchCanvases,
);
