// Steps through a small network's run in its table and on its state graph, and lists attractors.

import { $, element } from "../common.js";
import { setDisabled } from "./controls.js";
import { Viewport } from "./viewport.js";

/** @import { Point } from "./viewport.js" */

/**
 * @typedef {object} Step
 * @property {number} sweep
 * @property {number[]} state
 * @property {number[]} ties The neurons whose field equals a threshold.
 * @property {Point | null} center The state's node in the graph.
 *
 * @typedef {object} Attractor
 * @property {number[][]} states The first states of the cycle.
 * @property {number} period
 * @property {number} basin
 * @property {boolean} is_reached
 *
 * @typedef {object} Run
 * @property {Step[]} steps
 * @property {{url: string, size: Point, node_radius: number} | null} graph
 * @property {Attractor[]} attractors
 * @property {number} attractor_count
 */

/** The initial scale of a large labelled graph, at which its labels are 9 pixels high. */
const READABLE_SCALE = 0.9;
/** The server draws labelled nodes with at least this radius. */
const MIN_LABELED_RADIUS = 20;

const viewport = new Viewport([$("#graph-frame")], $("#graph-zoom"), 4);
/** @type {Step[]} */
let steps = [];
let stepIndex = 0;

/**
 * Shows the last step of `run`. The rows of its table must already be rendered.
 * @param {Run} run
 */
export function showRun(run) {
  steps = run.steps;
  $("#graph-frame").hidden = $("#graph-tools").hidden = !run.graph;
  $("#marks").replaceChildren();
  if (run.graph) {
    const { url, size, node_radius } = run.graph;
    $("#graph").setAttribute("src", url);
    $("#marks").setAttribute("viewBox", `0 0 ${size.join(" ")}`);
    $("#marks").append(...steps.map((_, index) => createMark(index, node_radius)));
    viewport.setContentSize(size, node_radius >= MIN_LABELED_RADIUS ? READABLE_SCALE : 0);
  }
  const omittedCount = run.attractor_count - run.attractors.length;
  $("#attractors").replaceChildren(...run.attractors.map(createAttractorItem));
  if (omittedCount) $("#attractors").append(element("li", {}, `${omittedCount} more`));
  $("#ties").hidden = !steps.some(({ ties }) => ties.length);
  selectStep(steps.length - 1);
}

/** @param {number} offset */
export function moveStep(offset) {
  selectStep(stepIndex + offset);
}

/** @param {number} index */
function selectStep(index) {
  if (!steps[index]) return;
  stepIndex = index;
  const { state, center } = steps[index];
  const rows = [...document.querySelectorAll("#steps tr")].slice(1);
  rows.forEach((row, other) => {
    row.ariaCurrent = other === index ? "step" : null;
  });
  // `scrollIntoView` would also scroll the page.
  const [row, scroller] = [/** @type {HTMLElement} */ (rows[index]), $("#network .scroll")];
  scroller.scrollTop = row.offsetTop - scroller.clientHeight / 2;
  document.querySelectorAll("#marks circle").forEach((mark, other) => {
    mark.classList.toggle("current", other === index);
    mark.classList.toggle("later", other > index);
  });
  if (center) viewport.revealPoint(center);
  $("#position").textContent = `Step ${index} of ${steps.length - 1}: ${formatState(state)}`;
  setDisabled([$("#run-start"), $("#run-back")], index === 0);
  setDisabled([$("#run-step")], index === steps.length - 1);
}

/**
 * Creates the ring around the node of the step at `index`.
 * @param {number} index
 * @param {number} nodeRadius
 */
function createMark(index, nodeRadius) {
  const { sweep, center } = steps[index];
  const mark = document.createElementNS("http://www.w3.org/2000/svg", "circle");
  const attributes = { cx: center?.[0], cy: center?.[1], r: nodeRadius + 5 };
  for (const [name, value] of Object.entries(attributes)) mark.setAttribute(name, String(value));
  mark.classList.toggle("within-sweep", steps[index + 1]?.sweep === sweep);
  return mark;
}

/** @param {Attractor} attractor */
function createAttractorItem({ states, period, basin, is_reached }) {
  const kind = period === 1 ? "Fixed point" : `Cycle of period ${period}`;
  const cycle = states.map(formatState).join(" → ") + (period > states.length ? " → …" : "");
  const text = `${kind} ${cycle}, basin of ${basin} ${basin === 1 ? "state" : "states"}`;
  return element("li", {}, is_reached ? element("strong", {}, `${text}: this run`) : text);
}

/** @param {number[]} state */
function formatState(state) {
  return `(${state.join(", ")})`;
}

$("#run-start").onclick = () => selectStep(0);
$("#run-back").onclick = () => moveStep(-1);
$("#run-step").onclick = () => moveStep(1);
