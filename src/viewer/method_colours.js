// A colour for the app, for each of the heaviest gems, and for the other kinds of code. style.css has their values.
import { spendersOf } from "./groups.js";

/** @import { Model } from "./model.js" */

const GEM_COLOURS = 6;

/** @type {Record<string, string>} */
const ORIGIN_WORDS = {
  app: "The app",
  gem: "Other gems",
  stdlib: "Standard library",
  c: "C",
  gc: "GC",
  kernel: "System calls",
};

/**
 * The colour of each method, and the names of those in use.
 * @param {Model} model
 * @param {Float64Array} self By stack; it ranks the gems.
 */
export function methodColours(model, self) {
  const { methods, stacks } = model;
  /** @type {Map<string, number>} */
  const weights = new Map();
  spendersOf(model).forEach((spender, stack) => {
    const gem = spender ? methods[stacks.method[spender]].gem : "";
    if (gem) weights.set(gem, (weights.get(gem) ?? 0) + self[stack]);
  });
  const gems = [...weights].sort((a, b) => b[1] - a[1]).slice(0, GEM_COLOURS).map(([gem]) => gem);
  const colours = methods.map(({ origin, gem }) => (gems.includes(gem) ? `gem-${gems.indexOf(gem)}` : origin));
  const [app, ...others] = Object.entries(ORIGIN_WORDS);
  const legend = [app, ...gems.map((gem, index) => [`gem-${index}`, gem]), ...others];
  return { colours, legend: legend.filter(([colour]) => colours.includes(colour)) };
}
