// Zoom and search for the flame graph, which is a complete picture without them.
//
// flamegraph_export.c includes this file. Its macro rblScript makes the argument a string, so no build step is
// needed. The file must therefore read as C tokens too: no template literals, regular expressions or single quotes,
// and a semicolon after every statement. eslint.config.js enforces that.

/* global rblScript */
rblScript(() => {
  "use strict";

  /**
   * @typedef {object} Box
   * @property {SVGGElement} group
   * @property {string} name
   * @property {number} start In the profile's unit, like `weight`.
   * @property {number} weight
   * @property {number} depth
   */

  /**
   * @param {ParentNode} parent
   * @param {string} selector
   */
  const find = (parent, selector) => /** @type {SVGElement} */ (parent.querySelector(selector));

  const svg = find(document, "svg");
  const margin = Number(svg.dataset.margin);
  const padding = Number(svg.dataset.padding);
  const letterWidth = Number(svg.dataset.letterWidth);

  /** @type {Box[]} */
  const boxes = Array.from(find(svg, "#boxes").querySelectorAll("g"), (group) => ({
    group,
    name: group.dataset.label ?? find(group, "title").textContent.split("\n")[0],
    start: Number(group.dataset.start),
    weight: Number(group.dataset.weight),
    depth: Number(group.dataset.depth),
  }));
  if (boxes.length === 0) return;
  const root = boxes[0];
  let zoomed = root;

  /**
   * @param {string} name
   * @param {number} width
   */
  const fit = (name, width) => {
    let room = Math.floor((width - 2 * padding) / letterWidth);
    if (room < 3) return "";
    const letters = Array.from(name);
    const end = letters.findIndex((letter) => (room -= letter < "⺀" ? 1 : 2) < 0);
    return end < 0 ? name : letters.slice(0, end - 1).join("") + "…";
  };

  const draw = () => {
    const scale = (svg.getBoundingClientRect().width - 2 * margin) / zoomed.weight;
    for (const box of boxes) {
      const start = Math.max(box.start - zoomed.start, 0);
      const width = (Math.min(box.start + box.weight - zoomed.start, zoomed.weight) - start) * scale;
      box.group.classList.toggle("hidden", width <= 0);
      if (width <= 0) continue;
      box.group.classList.toggle("caller", box.depth < zoomed.depth);
      const rect = find(box.group, "rect");
      const text = find(box.group, "text");
      rect.setAttribute("x", String(margin + start * scale));
      rect.setAttribute("width", String(width > 2 ? width - 1 : width));
      text.setAttribute("x", String(margin + start * scale + padding));
      text.textContent = fit(box.name, width);
    }
  };

  /** @param {Box} box */
  const zoom = (box) => {
    zoomed = box;
    draw();
  };

  /**
   * The weight under any of the boxes, counting nested ones once.
   * @param {Box[]} matches
   */
  const covered = (matches) => {
    let sum = 0;
    let end = 0;
    for (const box of matches.sort((a, b) => a.start - b.start)) {
      sum += Math.max(box.start + box.weight - Math.max(box.start, end), 0);
      end = Math.max(end, box.start + box.weight);
    }
    return sum;
  };

  /**
   * Dims the other boxes. Without a test it dims none.
   * @param {((box: Box) => boolean) | null} test
   */
  const highlight = (test) => {
    const matches = boxes.filter((box) => box.group.classList.toggle("match", test !== null && test(box)));
    svg.classList.toggle("searching", test !== null);
    const percent = ((100 * covered(matches)) / root.weight).toFixed(1);
    find(svg, "#hint").textContent = test ? "Matched " + percent + "%" : "Click to zoom, Esc to reset";
    return matches;
  };

  /** @param {string} words */
  const search = (words) => highlight(words ? (box) => box.name.toLowerCase().includes(words.toLowerCase()) : null);

  /** @param {string | undefined} change */
  const showChange = (change) => {
    zoom(root);
    const [widest] = highlight((box) => box.group.dataset.change === change).sort((a, b) => b.weight - a.weight);
    if (widest) widest.group.scrollIntoView({ block: "center" });
  };

  const input = document.createElementNS("http://www.w3.org/1999/xhtml", "input");
  if (!(input instanceof HTMLInputElement)) return;
  input.type = "search";
  input.placeholder = "Search ( / )";
  input.ariaLabel = "Search function names";
  input.addEventListener("input", () => search(input.value));
  find(svg, "#search").append(input);

  for (const box of boxes) box.group.addEventListener("click", () => zoom(box));
  for (const line of svg.querySelectorAll("text")) {
    if (line.dataset.change) line.addEventListener("click", () => showChange(line.dataset.change));
  }
  window.addEventListener("resize", draw);
  window.addEventListener("keydown", (event) => {
    if (event.key === "Escape") {
      search((input.value = ""));
      zoom(root);
    } else if (event.key === "/" && event.target !== input) {
      event.preventDefault();
      input.focus();
    }
  });

  svg.removeAttribute("viewBox");
  svg.setAttribute("width", "100%");
  search("");
  draw();
});
