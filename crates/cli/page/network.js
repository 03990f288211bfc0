// The Network view.

import { $, download, element } from "./common.js";
import { captureInteger } from "./modules/controls.js";
import { markCells, renderMatrix, setCells, symmetrizeMatrix } from "./modules/network_cells.js";
import { fetchContent } from "./modules/requests.js";
import { moveStep, showRun } from "./modules/run_stepper.js";
import { ViewStore } from "./modules/view_store.js";

const NAMES = { weights: "W", thresholds: "Θ", start: "Start" };

export const store = new ViewStore({
  root: $("#network"),
  isPersistent: true,
  createState: async (call, savedState) => savedState ?? experiment({ schedule: "async", isMirrored: false }, 0, call),
  renderState: layOut,
  selectInputs: (state) => ({ ...visible(state), schedule: state.schedule }),
  computeResult: (inputs, call) =>
    call("network", inputs).catch((error) => {
      markCells("aria-invalid", error.details?.invalid_cells ?? []);
      throw error;
    }),
  renderResult,
});

// `typed` has the cells as they were typed. Those beyond N and K are kept, so that shrinking loses nothing.
function visible({ typed, n, k }) {
  const cut = (name, rows) =>
    Array.from({ length: rows }, (_, row) => Array.from({ length: n }, (_, column) => typed[name][row]?.[column] ?? "0"));
  return { weights: cut("weights", n), thresholds: cut("thresholds", k), start: cut("start", 1) };
}

function cell(name, row, column) {
  const input = element("input", { type: "text", autocomplete: "off", ariaLabel: `${NAMES[name]}, row ${row + 1}, column ${column + 1}` });
  input.oninput = ({ target: { value } }) => {
    const update = (state) => {
      const cells = name === "weights" && state.isMirrored ? [[row, column], [column, row]] : [[row, column]];
      return { ...state, typed: { ...state.typed, [name]: setCells(state.typed[name], cells, value) } };
    };
    store.edit(update, { key: input.ariaLabel });
  };
  return element("td", {}, input);
}

function layOut(state) {
  [$("#n").value, $("#k").value, $("#schedule").value, $("#mirror").checked] = [state.n, state.k, state.schedule, state.isMirrored];
  for (const [name, rows] of Object.entries(visible(state))) renderMatrix($(`#${name}`), rows, (row, column) => cell(name, row, column));
  markCells("aria-invalid", []);
}

function renderResult(result, { schedule }) {
  const { holds, conditions, violations, outcome, steps, staircases, states, graph } = result;
  markCells("data-violation", violations.map((cell) => ["weights", ...cell]));
  const isSync = schedule === "sync";
  const meaning = holds ? (isSync ? ", but it promises nothing for synchronous updates" : ", so every run must settle") : ", so a run may cycle";
  $("#theorem").textContent = `Theorem 1's conditions ${conditions}${meaning}.`;
  $("#theorem").className = `verdict ${holds ? (isSync ? "" : "good") : "bad"}`;
  $("#outcome").textContent = outcome;
  const heads = ["Sweep", ...steps[0].state.map((_, neuron) => `x${"₁₂₃₄₅₆"[neuron]}`), "Energy"];
  const line = ({ sweep, state, energy, ties }, place) => {
    const level = (value, neuron) => element("td", { className: place && value !== steps[place - 1].state[neuron] ? "moved" : "" }, value, ties.includes(neuron) ? "*" : "");
    return element("tr", {}, element("td", {}, sweep), ...state.map(level), element("td", {}, energy));
  };
  $("#steps").replaceChildren(element("tr", {}, ...heads.map((head) => element("th", {}, head))), ...steps.map(line));
  $("#staircases").replaceChildren(...staircases.map((src, neuron) => element("img", { src, alt: `The staircase of neuron ${neuron + 1}` })));
  showRun(result);
  $("#states").textContent = graph ? `${states} states` : `${states} states are too many to draw.`;
}

async function experiment(state, number, call) {
  const typed = (await call("experiments"))[number];
  return { ...state, typed, n: typed.weights.length, k: typed.thresholds.length };
}

function resize(name, label) {
  const getSize = captureInteger($(`#${name}`), label);
  store.edit((state) => ({ ...state, [name]: getSize() }), { key: name });
}

export const keys = { ",": () => moveStep(-1), ".": () => moveStep(1) };

$("#first").onclick = () => store.edit((state, call) => experiment(state, 0, call));
$("#second").onclick = () => store.edit((state, call) => experiment(state, 1, call));
$("#n").onchange = () => resize("n", "The number of neurons");
$("#k").onchange = () => resize("k", "K");
$("#schedule").onchange = ({ target: { value } }) => store.edit((state) => ({ ...state, schedule: value }));
$("#mirror").onchange = ({ target: { checked } }) =>
  store.edit(({ typed, ...state }) => ({ ...state, isMirrored: checked, typed: checked ? { ...typed, weights: symmetrizeMatrix(typed.weights) } : typed }));
$("#save-graph").onclick = () => store.useResult(async ({ graph }) => download(await fetchContent(graph.url), "state-graph.svg"));
