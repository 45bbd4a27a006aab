// Usage: flamegraph.js CHROMIUM FILE [click:NAME | change:NUMBER | search:WORDS | press:KEY]...
// Opens a flame graph, and prints what it shows at first and after each action.
import { report } from "./browser.js";

const [chromium, file, ...actions] = process.argv.slice(2);

function view() {
  const boxes = Array.from(document.querySelectorAll("#boxes g"), (group) => {
    const { x, width } = group.querySelector("rect").getBoundingClientRect();
    const tooltip = group.querySelector("title").textContent;
    const { weight, depth, start } = group.dataset;
    return {
      name: tooltip.split("\n")[0],
      tooltip,
      label: group.querySelector("text").textContent,
      match: group.classList.contains("match"),
      x,
      width,
      start: Number(start),
      weight: Number(weight),
      depth: Number(depth),
    };
  });
  const notes = Array.from(document.querySelectorAll("text[id]"), (text) => [text.id, text.textContent]);
  const elements = new Set(Array.from(document.querySelectorAll("*"), (element) => element.localName));
  return { boxes, notes: Object.fromEntries(notes), elements: [...elements] };
}

await report(chromium, file, async (page) => {
  const views = [await page.evaluate(view)];
  for (const action of actions) {
    const [, verb, argument] = action.match(/(\w+):(.*)/);
    if (verb === "click") {
      const index = views[0].boxes.findIndex((box) => box.name === argument);
      await page.locator("#boxes rect").nth(index).click();
    } else if (verb === "change") {
      await page.locator(`#change-${argument}`).click();
    } else if (verb === "search") {
      await page.keyboard.press("/");
      await page.keyboard.type(argument);
    } else {
      await page.keyboard.press(argument);
    }
    views.push(await page.evaluate(view));
  }
  return { views };
});
