// The Network view's tables of text fields.

import { $ } from "../common.js";

/** @typedef {string[][]} TextMatrix */

/** The largest N and K. */
const MAX_DIMENSION = 6;

/**
 * Returns a square matrix of the largest size, whose missing cells are "0".
 * @param {(row: number, column: number) => string | undefined} getCell
 * @returns {TextMatrix}
 */
function createMatrix(getCell) {
  const indices = [...Array(MAX_DIMENSION).keys()];
  return indices.map((row) => indices.map((column) => getCell(row, column) ?? "0"));
}

/**
 * Returns `matrix` with `text` in each of `cells`.
 * @param {TextMatrix} matrix
 * @param {[row: number, column: number][]} cells
 * @param {string} text
 */
export function setCells(matrix, cells, text) {
  return createMatrix((row, column) =>
    cells.some(([i, j]) => i === row && j === column) ? text : matrix[row]?.[column],
  );
}

/**
 * Returns `matrix` with its upper triangle copied to the lower one.
 * @param {TextMatrix} matrix
 */
export function symmetrizeMatrix(matrix) {
  return createMatrix((row, column) => matrix[Math.min(row, column)]?.[Math.max(row, column)]);
}

/**
 * Shows `matrix` in `table`. Existing fields are reused, so that they keep the focus and the caret.
 * @param {HTMLTableElement} table
 * @param {TextMatrix} matrix
 * @param {(row: number, column: number) => HTMLTableCellElement} createCell
 */
export function renderMatrix(table, matrix, createCell) {
  while (table.rows.length > matrix.length) table.deleteRow(-1);
  matrix.forEach((texts, row) => {
    const tableRow = table.rows[row] ?? table.insertRow();
    while (tableRow.cells.length > texts.length) tableRow.deleteCell(-1);
    texts.forEach((text, column) => {
      const cell = tableRow.cells[column] ?? tableRow.appendChild(createCell(row, column));
      const input = /** @type {HTMLInputElement} */ ($("input", cell));
      if (input.value !== text) input.value = text;
    });
  });
}

/**
 * Sets `attribute` to "true" on the fields of `cells`, and removes it from all others.
 * @param {string} attribute
 * @param {[tableId: string, row: number, column: number][]} cells
 */
export function markCells(attribute, cells) {
  for (const input of document.querySelectorAll(".cells input")) input.removeAttribute(attribute);
  for (const [tableId, row, column] of cells) {
    const selector = `#${tableId} tr:nth-child(${row + 1}) td:nth-child(${column + 1}) input`;
    document.querySelector(selector)?.setAttribute(attribute, "true");
  }
}
