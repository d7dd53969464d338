// Makes attachments of paths and files.

/** @import { Attached } from "./types" */
import { baseName } from "./dom.js";

const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MAX_IMAGE = 20 * 2 ** 20; // bytes
export const MAX_TEXT = 2 * 2 ** 20; // bytes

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
