// Numbers and places, written as the text report writes them.

/** @import { Model } from "./model.js" */

export const STATE_NAMES = ["running", "native", "waiting", "idle", "gc"];
export const STATE_WORDS = ["Running Ruby", "C without the GVL", "Waiting for the GVL", "Idle", "GC"];

/** @param {number} nanoseconds */
export function timeWord(nanoseconds) {
  if (nanoseconds <= 0) return "0s";
  const units = ["ns", "us", "ms", "s"];
  let value = nanoseconds;
  for (; units.length > 1 && Math.round(value) >= 1000; value /= 1000) units.shift();
  return `${value >= 100 ? Math.round(value) : Number(value.toPrecision(3))}${units[0]}`;
}

/** @param {number} count */
export const countWord = (count) => Math.round(count).toLocaleString("en-US");

/**
 * @param {number} part
 * @param {number} whole
 */
export function shareWord(part, whole) {
  const tenths = whole > 0 ? Math.round((1000 * part) / whole) : 0;
  return tenths === 0 && part > 0 ? "<0.1%" : `${(tenths / 10).toFixed(1)}%`;
}

/**
 * @param {Model} model
 * @param {number} weight
 */
export const weightWord = (model, weight) => (model.objects ? countWord(weight) : timeWord(weight));

/**
 * @param {Model} model
 * @param {number} weight
 * @param {number} whole
 */
export const costWord = (model, weight, whole) => `${weightWord(model, weight)} (${shareWord(weight, whole)})`;

/**
 * @param {Model} model
 * @param {number} method
 */
export function placeWord(model, method) {
  const { file, line } = model.methods[method];
  return file < 0 ? "" : `${model.files[file].path}${line ? `:${line}` : ""}`;
}
