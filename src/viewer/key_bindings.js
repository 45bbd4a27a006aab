// The keyboard. body.html lists the keys.
import { $, $$, inputAt } from "./dom.js";

const BUTTON_KEYS = { "?": "#help", t: "#theme", r: "#reset", a: "#every", z: "#magnify", f: "#fold" };

/**
 * @param {Record<string, () => void>} actions Those that no button has.
 * @param {(key: string) => boolean} pressInFlame
 */
export function bindKeys(actions, pressInFlame) {
  actions["/"] = () => inputAt("#search").select();
  for (const [key, id] of Object.entries(BUTTON_KEYS)) actions[key] = () => $(id).click();
  $$("[data-tab]:not([hidden])").forEach((button, index) => (actions[index + 1] = () => button.click()));
  $$("[data-view]").forEach((button, index) => (actions["dice"[index]] = () => button.click()));

  /** @param {KeyboardEvent} event Returns whether it was ours. */
  const press = ({ key, target }) => {
    if (!(target instanceof HTMLElement) || $("#keys").hasAttribute("open")) return false;
    const typing = target.matches("input, select");
    if (typing && key !== "Escape" && !(key === "Enter" && target.id === "search")) return false;
    if (typing) target.blur();
    if (typing && key === "Enter") return true;
    if (!(key === "Enter" && target.matches("button, a")) && pressInFlame(key)) return true;
    if (!Object.hasOwn(actions, key)) return false;
    actions[key]();
    return true;
  };
  document.onkeydown = (event) => {
    if (!event.ctrlKey && !event.metaKey && !event.altKey && press(event)) event.preventDefault();
  };
}
