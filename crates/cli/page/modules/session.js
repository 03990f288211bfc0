// Keeps the user's work across a reload, or asks before it is lost.

import { accessKey } from "./requests.js";

/** @type {Set<string>} The names of the values that a reload would lose. */
const unsavedNames = new Set();

/**
 * Returns the value that this tab saved for this run of the server, or null.
 * @param {string} name
 * @returns {unknown}
 */
export function loadValue(name) {
  try {
    return JSON.parse(sessionStorage.getItem(`${accessKey}:${name}`) ?? "null");
  } catch {
    // The user has blocked storage.
    return null;
  }
}

/**
 * @param {string} name
 * @param {unknown} value
 */
export function saveValue(name, value) {
  try {
    sessionStorage.setItem(`${accessKey}:${name}`, JSON.stringify(value));
    setUnsaved(name, false);
  } catch {
    // The value exceeds the quota, or the user has blocked storage.
    setUnsaved(name, true);
  }
}

/**
 * Sets whether leaving the page needs confirmation because of the value `name`.
 * @param {string} name
 * @param {boolean} isUnsaved
 */
export function setUnsaved(name, isUnsaved) {
  if (isUnsaved) unsavedNames.add(name);
  else unsavedNames.delete(name);
}

/**
 * Restores the value of `control`, and saves it whenever it changes.
 * @param {HTMLInputElement | HTMLSelectElement} control
 */
export function persistControl(control) {
  control.value = String(loadValue(control.id) ?? control.value);
  control.addEventListener("input", () => saveValue(control.id, control.value));
}

addEventListener("beforeunload", (event) => {
  if (unsavedNames.size) event.preventDefault();
});
