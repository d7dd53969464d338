// Holds the files and images that go with the next prompt.

/** @import { Attached } from "./types" */
import { baseName, button, fill, h } from "./dom.js";

const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MAX_IMAGE = 20 * 2 ** 20; // bytes
const MAX_TEXT = 2 * 2 ** 20; // bytes

export class Attachments {
  element = h("div", { class: "attachments" });
  /** @type {Attached[]} */
  #attached = [];
  /** @type {Attached | undefined} */
  #standing;
  #standingIsOff = false;

  /** @param {Attached[]} attached */
  add(...attached) {
    const known = new Set(this.#attached.map(({ block }) => JSON.stringify(block)));
    this.#attached.push(...attached.filter(({ block }) => !known.has(JSON.stringify(block))));
    this.#draw();
  }

  /**
   * Sets what goes with every prompt, such as an editor's selection. Taking it off holds for one prompt.
   * @param {Attached | undefined} standing
   */
  setStanding(standing) {
    if (standing?.label !== this.#standing?.label) this.#standingIsOff = false;
    this.#standing = standing;
    this.#draw();
  }

  get isEmpty() {
    return !this.#attached.length;
  }

  /** Empties the list, and returns what was in it apart from what stands. */
  take() {
    const taken = { own: this.#attached, standing: this.#standing && !this.#standingIsOff ? [this.#standing] : [] };
    this.#attached = [];
    this.#standingIsOff = false;
    this.#draw();
    return taken;
  }

  #draw() {
    /**
     * @param {Attached} attached
     * @param {() => void} remove
     */
    const chip = ({ label }, remove) => {
      const onclick = () => {
        remove();
        this.#draw();
      };
      return h(
        "span",
        { class: "chip" },
        label,
        button("×", onclick, { class: "quiet", "aria-label": `Remove ${label}` }),
      );
    };
    const standing =
      this.#standing &&
      !this.#standingIsOff &&
      chip(this.#standing, () => {
        this.#standingIsOff = true;
      });
    fill(
      this.element,
      standing,
      this.#attached.map((each, index) => chip(each, () => this.#attached.splice(index, 1))),
    );
  }
}

/**
 * Points the model to a file, which it reads if it needs to.
 * @param {string} path
 * @returns {Attached}
 */
export function mentionOf(path) {
  const uri = `file://${path.split("/").map(encodeURIComponent).join("/")}`;
  return { label: baseName(path), block: { type: "resource_link", uri, name: baseName(path) } };
}

/**
 * Reads a file that was pasted, dropped or picked.
 * @param {File} file
 * @returns {Promise<Attached>}
 */
export async function readAttached(file) {
  const isImage = IMAGE_TYPES.includes(file.type);
  const limit = isImage ? MAX_IMAGE : MAX_TEXT;
  if (file.size > limit)
    throw new Error(`${file.name} is over ${limit >> 20} MB. Put it in the project, and name it with @.`);
  if (isImage) return { label: file.name, block: { type: "image", mimeType: file.type, data: await base64Of(file) } };
  try {
    const text = new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
    return { label: file.name, block: { type: "resource", resource: { uri: encodeURIComponent(file.name), text } } };
  } catch {
    throw new Error(`${file.name} is neither an image nor UTF-8 text. Put it in the project, and name it with @.`);
  }
}

/**
 * @param {File} file
 * @returns {Promise<string>}
 */
function base64Of(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).replace(/^.*?,/, ""));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}
