// The few methods of Playwright's Page that the viewer's main paths need, for Debian's Firefox. Playwright sends
// commands that an ESR release lacks, so this speaks WebDriver BiDi itself.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { createInterface } from "node:readline";

// Firefox would ask its makers' servers for settings and updates.
const PREFERENCES = 'user_pref("network.dns.disabled", true);\nuser_pref("network.proxy.type", 0);\n';
const KEY_CODES = { "\n": "\uE007", Enter: "\uE007", Escape: "\uE00C", ArrowDown: "\uE015" };

async function connect(firefox, problems) {
  let address;
  for await (const line of createInterface(firefox.stderr)) if ((address = line.match(/ws:\S+/)?.[0])) break;
  if (!address) throw new Error("Firefox ended before it listened");
  firefox.stderr.resume();
  const socket = new WebSocket(`${address}/session`);
  const waiting = [];
  socket.onmessage = ({ data }) => {
    const { id, type, result, message, params } = JSON.parse(data);
    if (type === "success") waiting[id].resolve(result);
    else if (type === "error") waiting[id].reject(new Error(message));
    else if (params.level === "error") problems.push(params.text);
  };
  await once(socket, "open");
  return (method, params) =>
    new Promise((resolve, reject) => {
      socket.send(JSON.stringify({ id: waiting.push({ resolve, reject }) - 1, method, params }));
    });
}

// A selector is CSS, and then perhaps " >> text=WORDS" for a button in it.
function boxOf([selector, index]) {
  const [css, text] = selector.split(" >> text=");
  const found = [...document.querySelectorAll(text ? `${css} button` : css)];
  const element = found.filter((it) => it.textContent.includes(text ?? ""))[index];
  element.scrollIntoView({ block: "nearest" });
  return element.getBoundingClientRect();
}

function pageOf(send, context) {
  async function evaluate(code, argument) {
    const expression = `(async () => JSON.stringify(await (${code})(${JSON.stringify(argument)}) ?? null))()`;
    const call = { expression, target: { context }, awaitPromise: true };
    const { result, exceptionDetails } = await send("script.evaluate", call);
    if (exceptionDetails) throw new Error(exceptionDetails.text);
    return JSON.parse(result.value);
  }
  const act = (type, actions) => send("input.performActions", { context, actions: [{ type, id: type, actions }] });
  const keys = (list) =>
    act("key", list.flatMap((key) => ["keyDown", "keyUp"].map((type) => ({ type, value: KEY_CODES[key] ?? key }))));
  const mouse = {
    move: (x, y) => act("pointer", [{ type: "pointerMove", x: Math.round(x), y: Math.round(y) }]),
    down: () => act("pointer", [{ type: "pointerDown", button: 0 }]),
    up: () => act("pointer", [{ type: "pointerUp", button: 0 }]),
    click: (x, y) => mouse.move(x, y).then(mouse.down).then(mouse.up),
  };
  return {
    evaluate,
    mouse,
    keyboard: { press: (key) => keys([key]), type: (text) => keys([...text]) },
    click: (selector) => evaluate(boxOf, [selector, 0]).then(({ x, y }) => mouse.click(x + 4, y + 8)),
    locator: (selector) => ({
      nth: (index) => ({ scrollIntoViewIfNeeded() {}, boundingBox: () => evaluate(boxOf, [selector, index]) }),
    }),
    addInitScript: (code) => send("script.addPreloadScript", { functionDeclaration: String(code) }),
    goto: (url) => send("browsingContext.navigate", { context, url, wait: "complete" }),
    reload: () => send("browsingContext.reload", { context, wait: "complete" }),
    setViewportSize: (viewport) => send("browsingContext.setViewport", { context, viewport }),
    async screenshot({ path }) {
      const { data } = await send("browsingContext.captureScreenshot", { context, origin: "document" });
      writeFileSync(path, data, "base64");
    },
    async waitForFunction(code) {
      const deadline = Date.now() + 20_000;
      while (!(await evaluate(code))) if (Date.now() > deadline) throw new Error(`timed out: ${code}`);
    },
  };
}

/** Calls `use` with a page. Its errors go to `problems`. */
export async function withFirefoxPage(executablePath, problems, use) {
  const home = mkdtempSync(`${tmpdir()}/rblens-firefox-`);
  writeFileSync(`${home}/user.js`, PREFERENCES);
  const flags = ["--headless", "--no-remote", "--remote-debugging-port=0", "--profile", home];
  const env = { ...process.env, HOME: home };
  const firefox = spawn(executablePath, flags, { stdio: ["ignore", "ignore", "pipe"], env });
  const ended = once(firefox, "exit");
  try {
    const send = await connect(firefox, problems);
    await send("session.new", { capabilities: {} });
    await send("session.subscribe", { events: ["log.entryAdded"] });
    await use(pageOf(send, (await send("browsingContext.create", { type: "tab" })).context));
  } finally {
    firefox.kill();
    await ended;
    rmSync(home, { recursive: true, force: true, maxRetries: 10 });
  }
}
