// Usage: cpuprofile.js FILE
// Loads FILE into the model behind Chrome's DevTools. Prints [name, self, total] rows in milliseconds, as the call
// tree has them (from hit counts) and as the flame chart has them (from the samples' times).
import { readFileSync } from "node:fs";
import { CPUProfileDataModel } from "@paulirish/trace_engine/models/cpu_profile/CPUProfileDataModel.js";

const model = new CPUProfileDataModel(JSON.parse(readFileSync(process.argv[2], "utf8")));

/** A function's total counts only its outermost frames. */
function isOutermost(node) {
  for (let caller = node.parent; caller; caller = caller.parent) {
    if (caller.callUID === node.callUID) return false;
  }
  return true;
}

const row = (node, self, total) => [node.functionName, self, isOutermost(node) ? total : 0];
const nodes = model.nodes().filter((node) => node !== model.root);
const chart = [];
model.forEachFrame(
  () => {},
  (_depth, node, _index, _start, total, self) => chart.push(row(node, self, total)),
);
console.log(
  JSON.stringify({
    tree: nodes.map((node) => row(node, node.self, node.total)),
    chart,
    depth: model.maxDepth,
    places: nodes.map((node) => [node.functionName, node.url, node.lineNumber]),
  }),
);
