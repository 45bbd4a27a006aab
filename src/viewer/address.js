// Keeps a page's state after the # of its address, so that a view can be reloaded, sent, and gone back to.

/**
 * Only what differs from the first state is written. A list of numbers is one parameter, and a list of texts several.
 * @template {Record<string, string | number | boolean | number[] | string[]>} State
 */
export class Address {
  /**
   * @param {State} first
   * @param {string[]} textLists The keys whose values are lists of texts.
   */
  constructor(first, textLists = []) {
    this.first = first;
    this.textLists = textLists;
  }

  /** A value that is not of its key's type is left out. */
  read() {
    const given = new URLSearchParams(location.hash.slice(1));
    const entries = Object.entries(this.first).map(([key, first]) => {
      const text = given.get(key);
      if (text === null || typeof first === "string") return [key, text ?? first];
      if (typeof first === "boolean") return [key, text === "true"];
      if (this.textLists.includes(key)) return [key, given.getAll(key)];
      const numbers = text === "" ? [] : text.split("_").map(Number);
      if (!numbers.every(Number.isSafeInteger)) return [key, first];
      return [key, Array.isArray(first) ? numbers : (numbers[0] ?? first)];
    });
    return /** @type {State} */ (Object.fromEntries(entries));
  }

  /** @param {State} state */
  hashOf(state) {
    const written = new URLSearchParams();
    for (const [key, value] of Object.entries(state)) {
      if (String(value) === String(this.first[key])) continue;
      if (!Array.isArray(value)) written.set(key, String(value));
      else if (!this.textLists.includes(key)) written.set(key, value.join("_"));
      else for (const text of value) written.append(key, String(text));
    }
    return `#${written}`;
  }

  /**
   * @param {State} state
   * @param {boolean} replace Whether Back is to skip the state before.
   */
  write(state, replace) {
    const hash = this.hashOf(state);
    if (hash === (location.hash || "#")) return;
    try {
      history[replace ? "replaceState" : "pushState"](null, "", hash);
    } catch {
      // A browser refuses in a sandboxed frame, or after too many changes. The page works without its address.
    }
  }
}
