// Usage: speedscope.js CHROMIUM FILE
// Imports FILE into speedscope, has speedscope save what it understood, and prints each profile's stacks.
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { report } from "./browser.js";

const [chromium, file] = process.argv.slice(2);
const app = fileURLToPath(import.meta.resolve("speedscope/dist/release/index.html"));

/** Replays a saved profile's events as [names, weight] pairs. */
function stacksOf(profile, frames) {
  const open = [];
  const stacks = [];
  let last = 0;
  for (const { type, frame, at } of profile.events) {
    if (at > last && open.length > 0) stacks.push([[...open], at - last]);
    last = at;
    if (type === "O") open.push(frames[frame].name);
    else open.pop();
  }
  return stacks;
}

await report(chromium, app, async (page) => {
  await page.setInputFiles("input[type=file]", file);
  await page.getByText("Time Order").waitFor();
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByText("Export").click()]);
  const saved = JSON.parse(readFileSync(await download.path(), "utf8"));
  return {
    active: saved.activeProfileIndex,
    frames: saved.shared.frames,
    profiles: saved.profiles.map((profile) => ({
      name: profile.name,
      unit: profile.unit,
      stacks: stacksOf(profile, saved.shared.frames),
    })),
  };
});
