// The timeline's scale.
import { timeWord } from "./number_format.js";
import { LANE_HEIGHT } from "./thread_tracks.js";

/** @import { Lane, Sheet } from "./thread_tracks.js" */

const TICK_GAP = 80; // pixels, at least

/** @param {Sheet} sheet */
function drawAxis({ context, colour, width, from, scale }) {
  const power = 10 ** Math.floor(Math.log10(TICK_GAP / scale));
  const step = /** @type {number} */ ([1, 2, 5, 10].find((it) => it * power * scale >= TICK_GAP)) * power;
  const digits = Math.min(Math.max(9 - Math.floor(Math.log10(step)), 0), 9);
  context.fillStyle = colour("faint");
  for (let i = 0; i <= width / TICK_GAP; i++) {
    const time = (Math.ceil(from / step) + i) * step;
    context.fillRect((time - from) * scale, 4, 1, LANE_HEIGHT);
    context.fillText(`${(time / 1e9).toFixed(digits)}s`, (time - from) * scale + 4, LANE_HEIGHT / 2);
  }
}

/** @type {Lane} */
export const AXIS_LANE = { height: LANE_HEIGHT, draw: drawAxis, at: (time) => ({ text: timeWord(time) }) };
