// Numbers and places, written as the text report writes them.

/** @import { Tables } from "./model.js" */

/** @typedef {"time" | "objects" | "bytes"} Unit */

export const STATE_WORDS = ["Running Ruby", "C without the GVL", "Waiting for the GVL", "Idle", "GC"];
export const [RUNNING, NATIVE, WAITING, IDLE, COLLECTING] = STATE_WORDS.keys();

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
 * @param {number} count
 * @param {string} noun
 */
export const plural = (count, noun) => `${countWord(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} bytes */
export function bytesWord(bytes) {
  const units = ["B", "KB", "MB", "GB", "TB"];
  let size = 1;
  for (; units.length > 1 && Math.round((10 * bytes) / size) >= 10000; size *= 1000) units.shift();
  return `${(Math.round((10 * bytes) / size) / 10).toFixed(size > 1 ? 1 : 0)} ${units[0]}`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function shareWord(part, whole) {
  const tenths = whole > 0 ? Math.round((1000 * part) / whole) : 0;
  return tenths === 0 && part > 0 ? "<0.1%" : `${(tenths / 10).toFixed(1)}%`;
}

/**
 * @param {Unit} unit
 * @param {number} weight
 */
export const weightWord = (unit, weight) => ({ time: timeWord, objects: countWord, bytes: bytesWord })[unit](weight);

/**
 * @param {Unit} unit
 * @param {number} weight
 * @param {number} whole
 */
export const costWord = (unit, weight, whole) => `${weightWord(unit, weight)} (${shareWord(weight, whole)})`;

/**
 * @param {Tables} tables
 * @param {number} method
 * @param {number} line 0 for the method's first.
 */
export function placeWord({ methods, files }, method, line = 0) {
  const { file, line: first } = methods[method];
  return file < 0 ? "" : `${files[file].path}${line || first ? `:${line || first}` : ""}`;
}
