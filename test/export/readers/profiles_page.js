// Usage: profiles_page.js CHROMIUM URL ACTION...
// Opens RbLens::Page as an authorized user, and prints what it shows at first and after each action.
//   click:SELECTOR  search:WORDS  go:PATH  width:PIXELS  theme:light|dark  shot:FILE
import { chromium } from "playwright-core";

const [executablePath, url, ...actions] = process.argv.slice(2);

function view() {
  const all = (selector, read = (it) => it.textContent.trim()) => Array.from(document.querySelectorAll(selector), read);
  return {
    path: location.pathname + location.search,
    title: all("h1")[0],
    rows: all("body > table tbody tr", (row) => Array.from(row.children, (cell) => cell.textContent.trim())),
    elements: [...new Set(all("*", (it) => it.localName))],
    text: document.body.innerText.slice(0, 20_000),
    paper: getComputedStyle(document.body).backgroundColor,
    width: innerWidth,
    overflow: document.documentElement.scrollWidth - innerWidth,
  };
}

const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic", "--no-proxy-server"] });
try {
  const page = await browser.newPage({ isMobile: actions.includes("width:390"), extraHTTPHeaders: { "x-key": "open" } });
  const problems = [];
  page.setDefaultTimeout(20_000);
  page.on("console", (it) => it.type() === "error" && !/status of 4/.test(it.text()) && problems.push(it.text()));
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("request", (it) => it.url().startsWith(url) || /^(blob|data):/.test(it.url()) || problems.push(it.url()));
  page.on("dialog", (dialog) => problems.push(`dialog: ${dialog.message()}`) && dialog.dismiss());
  const loading = (act) => Promise.all([page.waitForEvent("load"), act()]);
  const verbs = {
    click: (selector) => loading(() => page.locator(selector).first().click()),
    search: (words) => page.fill("[name=q]", words).then(() => loading(() => page.keyboard.press("Enter"))),
    go: (path) => page.goto(url + path),
    width: (width) => page.setViewportSize({ width: Number(width), height: 800 }),
    theme: (colorScheme) => page.emulateMedia({ colorScheme }),
    shot: (path) => page.screenshot({ path }),
  };
  const views = [];
  for (const action of ["go:", ...actions]) {
    const [, verb, argument] = action.match(/(\w+):(.*)/s);
    await verbs[verb](argument);
    await page.waitForFunction(() => !document.getElementById("back") || document.body.dataset.ready !== undefined);
    views.push(await page.evaluate(view));
  }
  console.log(JSON.stringify({ views, problems }));
} finally {
  await browser.close();
}
