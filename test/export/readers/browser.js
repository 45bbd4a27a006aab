// Opens a local file in headless Chromium or Firefox, and notes whatever a well-behaved page would not do.
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";
import { withFirefoxPage } from "./firefox_page.js";

// speedscope recurses on a stack's depth, and V8's usual 1 MB lasts it for under 4,000 frames.
const FLAGS = ["--disable-gpu", "--disable-quic", "--js-flags=--stack-size=6000"];

async function withChromiumPage(executablePath, problems, use) {
  const browser = await chromium.launch({ executablePath, args: FLAGS });
  try {
    const page = await browser.newPage({ viewport: { width: 1000, height: 600 }, offline: true });
    page.setDefaultTimeout(20_000);
    page.on("console", (message) => message.type() === "error" && problems.push(message.text()));
    page.on("pageerror", (error) => problems.push(error.message));
    page.on("request", (request) => /^(file|blob|data):/.test(request.url()) || problems.push(request.url()));
    page.on("dialog", (dialog) => {
      problems.push(`dialog: ${dialog.message()}`);
      return dialog.dismiss();
    });
    await use(page);
  } finally {
    await browser.close();
  }
}

/**
 * Prints, as JSON, what `visit` returns and the page's `problems`: errors, dialogs and requests to the network.
 * @param {string} executablePath
 * @param {string} file
 * @param {(page: import("playwright-core").Page) => Promise<object>} visit
 * @param {() => void} [prepare] Runs in the page, before its own scripts.
 */
export async function report(executablePath, file, visit, prepare) {
  const problems = [];
  const withPage = executablePath.includes("firefox") ? withFirefoxPage : withChromiumPage;
  await withPage(executablePath, problems, async (page) => {
    if (prepare) await page.addInitScript(prepare);
    await page.goto(pathToFileURL(file).href);
    const result = await visit(page).catch((error) => void problems.push(error.message));
    console.log(JSON.stringify({ ...result, problems }));
  });
}
