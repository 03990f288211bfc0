// The state of one view, and the only way in which a view runs requests.
//
// A state is immutable, and changes only through a queue of edits. When the queue is empty the
// controls are rendered from the state, which reverts those of a failed or cancelled edit. A result
// is computed from the state's inputs, and is current only until they change.

import { $, element, say } from "../common.js";
import { setDisabled } from "./controls.js";
import { Job } from "./requests.js";
import { loadValue, saveValue, setUnsaved } from "./session.js";

/** @import { Call } from "./requests.js" */

/**
 * @template State, Prepared, Inputs, Result
 * @typedef {object} View
 * @property {HTMLElement} root Has a `.stage`, and may have `.undo` and `.redo` buttons. Unless
 *   the result is current, its `.result` elements are dimmed and its `.needs-result` buttons disabled.
 * @property {boolean} isPersistent Whether the state survives a reload. If not, a reload asks first.
 * @property {(call: Call, savedState: State | null) => Promise<State>} createState
 * @property {(state: State, call: Call) => Promise<Prepared>} [prepareState] Fetches what rendering
 *   `state` needs. An edit is committed only if this succeeds.
 * @property {(state: State, prepared: Prepared | undefined) => void} renderState
 * @property {(state: State, prepared: Prepared | undefined) => Inputs} selectInputs Returns
 *   everything on which the result depends.
 * @property {(inputs: Inputs, call: Call) => Promise<Result | null>} computeResult Resolves to null
 *   if the inputs are incomplete.
 * @property {(result: Result | null, inputs: Inputs) => void} renderResult
 */

/**
 * @template State
 * @typedef {object} History
 * @property {State[]} past Oldest first.
 * @property {State} present
 * @property {State[]} future The undone states, most recently undone last.
 * @property {string} [key] The key of the edit that gave `present`.
 */

const MAX_UNDO_STEPS = 200;

/** @template State, Prepared, Inputs, Result */
export class ViewStore {
  #view;
  /** @type {History<State> | undefined} Undefined until the first edit succeeds. */
  #history;
  /** @type {Prepared | undefined} */
  #prepared;
  /** @type {{job: Job, key?: string} | undefined} The last edit in the queue. */
  #lastEdit;
  #queue = Promise.resolve();
  /** @type {Job | undefined} The job that is computing the result. */
  #resultJob;
  /** @type {{json: string, inputs: Inputs, result: Result | null} | undefined} */
  #rendered;
  #notice = element("span", { role: "alert" });

  /** @param {View<State, Prepared, Inputs, Result>} view */
  constructor(view) {
    this.#view = view;
    const retry = element("button", { className: "retry", onclick: () => this.open() }, "Retry");
    $(".stage", view.root).prepend(element("p", { className: "notice" }, this.#notice, retry));
    view.root.querySelector(".undo")?.addEventListener("click", () => this.undo());
    view.root.querySelector(".redo")?.addEventListener("click", () => this.redo());
  }

  /** The committed state. */
  get state() {
    return this.#history?.present;
  }

  /** Loads the state and the result, if either is missing. */
  open() {
    this.#enqueue((history) => history);
  }

  /**
   * Queues an edit. `update` receives the state that the earlier edits have left.
   * @param {(state: State, call: Call) => State | Promise<State>} update
   * @param {{key?: string, isUndoable?: boolean}} options An edit replaces the previous one if both
   *   have the same `key`, which suits a control that is set repeatedly.
   */
  edit(update, { key, isUndoable = true } = {}) {
    this.#enqueue(async (history, call) => {
      const present = await update(history.present, call);
      if (present === history.present) return history;
      if (!isUndoable) return { ...history, present };
      const isMerged = key !== undefined && key === history.key;
      const past = isMerged ? history.past : [...history.past, history.present];
      return { past: past.slice(-MAX_UNDO_STEPS), present, future: [], key };
    }, key);
  }

  undo() {
    this.#enqueue((history) => {
      const { past, present, future } = history;
      const previous = past.at(-1);
      if (!previous) return history;
      return { past: past.slice(0, -1), present: previous, future: [...future, present] };
    });
  }

  redo() {
    this.#enqueue((history) => {
      const { past, present, future } = history;
      const next = future.at(-1);
      if (!next) return history;
      return { past: [...past, present], present: next, future: future.slice(0, -1) };
    });
  }

  /**
   * Runs `work` on the result, unless that is missing or outdated.
   * @param {(result: Result, inputs: Inputs, call: Call) => unknown} work
   */
  async useResult(work) {
    const { result, inputs } = this.#rendered ?? {};
    if (this.#view.root.dataset.status !== "current" || !result || !inputs) return;
    const failure = await new Job().run((call) => work(result, inputs, call));
    if (failure) say(failure.errorMessage);
  }

  /** Recomputes the result if its inputs have changed, and cancels that of earlier inputs. */
  async refreshResult() {
    const history = this.#history;
    if (this.#lastEdit || !history) return;
    this.#resultJob?.cancel();
    const job = new Job();
    this.#resultJob = job;
    this.#setStatus("pending");
    const failure = await job.run(async (call) => {
      const inputs = this.#view.selectInputs(history.present, this.#prepared);
      const json = JSON.stringify(inputs);
      if (json === this.#rendered?.json) return;
      const result = await this.#view.computeResult(inputs, call);
      if (this.#resultJob !== job) return;
      this.#rendered = undefined;
      this.#view.renderResult(result, inputs);
      this.#rendered = { json, inputs, result };
    });
    if (this.#resultJob === job) this.#setStatus(failure ? "outdated" : "current", failure);
  }

  /**
   * @param {(history: History<State>, call: Call) => History<State> | Promise<History<State>>} transition
   * @param {string} [key]
   */
  #enqueue(transition, key) {
    const { root, createState, prepareState } = this.#view;
    if (key !== undefined && key === this.#lastEdit?.key) this.#lastEdit.job.cancel();
    const edit = { job: new Job(), key };
    this.#lastEdit = edit;
    this.#resultJob?.cancel();
    this.#resultJob = undefined;
    say("");
    this.#setStatus("pending");
    setUnsaved(`${root.id} queue`, this.#history !== undefined);
    this.#queue = this.#queue.then(async () => {
      const failure = await edit.job.run(async (call) => {
        const loadState = () => createState(call, /** @type {State | null} */ (loadValue(root.id)));
        const previous = this.#history ?? { past: [], present: await loadState(), future: [] };
        const history = await transition(previous, call);
        if (history === this.#history) return;
        this.#prepared = await prepareState?.(history.present, call);
        this.#history = history;
      });
      if (failure?.errorMessage && this.#history) say(failure.errorMessage);
      if (this.#lastEdit !== edit) return;
      this.#lastEdit = undefined;
      // Outside the queue's promise, so that a script error does not block later edits.
      queueMicrotask(() => this.#renderState(failure));
    });
  }

  /** @param {{errorMessage: string} | null} failure The outcome of the last edit. */
  #renderState(failure) {
    if (!this.#history) return this.#setStatus("outdated", failure);
    const { root, isPersistent, renderState } = this.#view;
    const { past, present, future } = this.#history;
    setUnsaved(`${root.id} queue`, false);
    if (isPersistent) saveValue(root.id, present);
    else setUnsaved(root.id, past.length > 0);
    setDisabled(root.querySelectorAll(".undo"), !past.length);
    setDisabled(root.querySelectorAll(".redo"), !future.length);
    renderState(present, this.#prepared);
    this.refreshResult();
  }

  /**
   * @param {"pending" | "current" | "outdated"} status
   * @param {{errorMessage: string} | null} failure
   */
  #setStatus(status, failure = null) {
    const { root } = this.#view;
    root.dataset.status = status;
    const hasResult = status === "current" && Boolean(this.#rendered?.result);
    setDisabled(root.querySelectorAll(".needs-result"), !hasResult);
    const cause = (failure?.errorMessage || "Cancelled").replace(/(?<![.?])$/, ".");
    const consequence = this.#rendered?.result ? " The dimmed results are outdated." : "";
    this.#notice.textContent = status === "outdated" ? cause + consequence : "";
  }
}
