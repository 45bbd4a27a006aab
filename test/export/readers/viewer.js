// Usage: viewer.js CHROMIUM FILE ACTION...
// Opens the viewer, and prints what it shows at first and after each action, with the milliseconds that each took.
//   press:KEY  search:WORDS  click:SELECTOR  also:SELECTOR  fill:SELECTOR=VALUE  pick:SELECTOR=LABEL
//   box:ROW,X  drag:LANE,X,X  point:LANE,X   where X is a fraction of the width
import { report } from "./browser.js";

const [chromium, file, ...actions] = process.argv.slice(2);

function view() {
  const all = (selector, read = (it) => it.textContent) => Array.from(document.querySelectorAll(selector), read);
  const value = (id) => Number(document.getElementById(id).dataset.value);
  const cell = (it) => (it.dataset.value ? Number(it.dataset.value) : it.textContent);
  return {
    selected: value("selected"),
    matched: value("matched"),
    box: [all("#detail")[0].split("  ·  ")[0], value("detail")],
    range: all("#range input", (it) => it.value),
    lanes: all("#lanes .lane > :first-child, #lanes > button"),
    chosen: all("#lanes [aria-pressed=true]"),
    findings: all("#findings article"),
    warnings: all(".warning:not([hidden])"),
    rows: all("main > :not([hidden]) tbody tr", (row) => Array.from(row.children, cell)),
    tip: all("#tip:not([hidden])")[0],
    paper: getComputedStyle(document.body).backgroundColor,
    elements: [...new Set(all("*", (it) => it.localName))],
    text: document.body.innerText.slice(0, 20_000),
  };
}

async function spot(page, selector, index, x, y) {
  const box = await page.locator(selector).nth(index).boundingBox();
  return [box.x + x * box.width, box.y + y];
}

function actOn(page) {
  const pair = (text) => [text.slice(0, text.lastIndexOf("=")), text.slice(text.lastIndexOf("=") + 1)];
  const numbers = (text) => text.split(",").map(Number);
  const inLane = (lane, x) => spot(page, "#lanes canvas", lane, x, 5);
  return {
    press: (key) => page.keyboard.press(key),
    search: (words) => page.keyboard.press("/").then(() => page.keyboard.type(`${words}\n`)),
    click: (selector) => page.click(selector),
    also: (selector) => page.click(selector, { modifiers: ["Shift"] }),
    fill: (text) => page.fill(...pair(text)).then(() => page.locator(pair(text)[0]).blur()),
    pick: (text) => page.selectOption(pair(text)[0], { label: pair(text)[1] }),
    box: async (text) => page.mouse.click(...(await spot(page, "#boxes", 0, numbers(text)[1], numbers(text)[0] * 18 + 9))),
    point: async (text) => page.mouse.click(...(await inLane(...numbers(text)))),
    async drag(text) {
      const [lane, from, to] = numbers(text);
      await page.mouse.move(...(await inLane(lane, from)));
      await page.mouse.down();
      await page.mouse.move(...(await inLane(lane, to)), { steps: 3 });
      await page.mouse.up();
    },
  };
}

// The time since the last input, or since the page was asked for, at which the next frame has been drawn.
function drawn() {
  return new Promise((resolve) => {
    requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - (globalThis.lastInput ?? 0))));
  });
}

await report(chromium, file, async (page) => {
  await page.waitForFunction(() => document.body.dataset.ready !== undefined);
  const views = [{ took: await page.evaluate(drawn), ...(await page.evaluate(view)) }];
  await page.setViewportSize({ width: 1200, height: 900 });
  await page.evaluate(() => {
    for (const type of ["pointerdown", "keydown"]) addEventListener(type, (it) => (globalThis.lastInput = it.timeStamp));
  });
  for (const action of actions) {
    const [, verb, argument] = action.match(/(\w+):(.*)/s);
    await actOn(page)[verb](argument);
    views.push({ took: await page.evaluate(drawn), ...(await page.evaluate(view)) });
  }
  return { views };
});
