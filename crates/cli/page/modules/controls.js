// Updates and reads form controls without losing the keyboard focus.

/**
 * Marks `buttons` as disabled. Unlike the `disabled` attribute, this keeps the focus, so each
 * button's handler must check its own precondition.
 * @param {Iterable<Element>} buttons
 * @param {boolean} isDisabled
 */
export function setDisabled(buttons, isDisabled) {
  for (const button of buttons) button.ariaDisabled = String(isDisabled);
}

/**
 * Reads a number field now. The returned function gives that value, or throws if it was invalid, so
 * that the edit which calls it fails and the field is restored.
 * @param {HTMLInputElement} input
 * @param {string} label
 * @returns {() => number} NaN for an optional field that is empty.
 */
export function captureInteger(input, label) {
  const { value, valueAsNumber, min, max } = input;
  const isValid = input.validity.valid;
  return () => {
    if (isValid) return valueAsNumber;
    throw new Error(`${label} must be an integer from ${min} to ${max}, got "${value}"`);
  };
}

/** @type {WeakMap<Element, string>} The value of each rendered item, as JSON. */
const itemKeys = new WeakMap();

/**
 * Shows an item for each of `values` in `list`. The items of unchanged values stay in the document,
 * because replacing one would lose a click in progress. If the focused button is removed, the button
 * that takes its position gets the focus, or `fallback` if there are no items.
 * @template Value
 * @param {HTMLElement} list
 * @param {Value[]} values Distinct.
 * @param {(value: Value) => HTMLElement} createItem
 * @param {HTMLElement} fallback
 */
export function renderItems(list, values, createItem, fallback) {
  const findButtons = () => [...list.querySelectorAll("button")];
  const focusIndex = findButtons().findIndex((button) => button.isSameNode(document.activeElement));
  const keys = values.map((value) => JSON.stringify(value));
  const items = new Map([...list.children].map((item) => [itemKeys.get(item) ?? "", item]));
  for (const [key, item] of items) if (!keys.includes(key)) item.remove();
  keys.forEach((key, index) => {
    const item = items.get(key) ?? createItem(values[index]);
    itemKeys.set(item, key);
    if (list.children[index] !== item) list.insertBefore(item, list.children[index] ?? null);
  });
  if (focusIndex < 0 || list.contains(document.activeElement)) return;
  (findButtons()[focusIndex] ?? findButtons().at(-1) ?? fallback).focus();
}
