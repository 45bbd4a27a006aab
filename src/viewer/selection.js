// Which samples the user has selected, and their sums. The rules are those of the command's filters.
import { STATE_NAMES } from "./number_format.js";

/** @import { Model } from "./model.js" */

/**
 * @typedef {object} Selection
 * @property {Set<number>} threads
 * @property {Set<number>} states Empty for all.
 * @property {Map<string, string>} labels
 * @property {number} from
 * @property {number} to
 */

/** @typedef {ReturnType<typeof weigh>} Sums */

/**
 * @param {Model} model
 * @param {Selection} selection
 */
export function weigh(model, selection) {
  const { start, length, weight, stack, labels, state } = model.samples;
  const { from, to } = selection;
  const self = new Float64Array(model.stacks.count);
  const states = new Float64Array(STATE_NAMES.length);
  const keptStates = STATE_NAMES.map((_, state) => selection.states.size === 0 || selection.states.has(state));
  const wanted = [...selection.labels];
  const keptLabels = model.labelSets.map((set) => wanted.every(([key, value]) => set.get(key) === value));
  for (const thread of selection.threads) {
    for (let i = model.threads[thread].first, end = model.threads[thread].end; i < end && start[i] < to; i++) {
      const inside = Math.min(start[i] + length[i], to) - Math.max(start[i], from);
      if (inside < 0 || !keptStates[state[i]] || !keptLabels[labels[i]]) continue;
      const part = inside === length[i] ? weight[i] : Math.round(weight[i] * (inside / length[i]));
      self[stack[i]] += part;
      states[state[i]] += part;
    }
  }
  const total = self.slice();
  for (let id = total.length - 1; id > 0; id--) total[model.stacks.parent[id]] += total[id];
  return { self, total, states, whole: total[0], ...byMethod(model, selection, self, total) };
}

/**
 * @param {Model} model
 * @param {Selection} selection
 * @param {Float64Array} self By stack, like `total`.
 * @param {Float64Array} total
 */
function byMethod(model, selection, self, total) {
  const methodSelf = new Float64Array(model.methods.length);
  const methodTotal = new Float64Array(model.methods.length);
  for (let id = 1; id < self.length; id++) {
    methodSelf[model.stacks.method[id]] += self[id];
    if (model.outer[id]) methodTotal[model.stacks.method[id]] += total[id];
  }
  for (const [thread, method, weight] of model.calleeWeights) {
    if (selection.threads.has(thread)) methodTotal[method] += weight;
  }
  return { methodSelf, methodTotal };
}

/**
 * The weight of the samples that have one of the methods anywhere in their stack.
 * @param {Model} model
 * @param {Sums} sums
 * @param {boolean[]} matches By method.
 */
export function matchedWeight(model, sums, matches) {
  const { count, parent, method } = model.stacks;
  const under = new Uint8Array(count);
  let weight = 0;
  for (let id = 1; id < count; id++) {
    under[id] = under[parent[id]] || matches[method[id]] ? 1 : 0;
    if (under[id]) weight += sums.self[id];
  }
  return weight;
}
