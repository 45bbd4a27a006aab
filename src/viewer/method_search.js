// Finds methods by name.
import { innermost } from "./stack_sums.js";

/** @import { Model } from "./model.js" */
/** @import { Sums } from "./selection.js" */

/**
 * Which names match, whatever their case. The words are a regex only if no name has them as they are, since names such
 * as Array#[] are full of a regex's signs.
 * @param {string[]} names
 * @param {string} words
 */
export function matchNames(names, words) {
  const plain = names.map((name) => name.toLowerCase().includes(words.toLowerCase()));
  if (plain.includes(true)) return plain;
  try {
    const regex = new RegExp(words, "i");
    return names.map((name) => regex.test(name));
  } catch {
    return plain;
  }
}

/**
 * The matches that have selected samples, the heaviest first, and the weight of the samples that have any of them.
 * @param {Model} model
 * @param {Sums} sums
 * @param {boolean[]} matches By method.
 */
export function weighMatches(model, { self, methodTotal }, matches) {
  const found = [...matches.keys()].filter((id) => matches[id] && methodTotal[id] > 0);
  const weight = innermost(model.stacks, matches).reduce((sum, match, stack) => (match ? sum + self[stack] : sum), 0);
  return { found: found.sort((a, b) => methodTotal[b] - methodTotal[a]), weight };
}
