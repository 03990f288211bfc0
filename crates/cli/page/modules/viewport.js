// Zooms and pans the same content in one or more frames of equal size.

import { $, element } from "../common.js";

/** @typedef {[x: number, y: number]} Point */

/** The factor by which a button or a key zooms. */
const ZOOM_STEP = 1.5;
/** The distance by which an arrow key pans, in CSS pixels. */
const PAN_STEP = 60;
/** The wheel's travel that doubles the scale, in CSS pixels. */
const WHEEL_DOUBLING = 250;
/** @type {Record<string, Point | undefined>} */
const PAN_DIRECTIONS = {
  ArrowLeft: [1, 0],
  ArrowRight: [-1, 0],
  ArrowUp: [0, 1],
  ArrowDown: [0, -1],
};

/**
 * Returns the point whose coordinate on each axis is `getCoordinate(axis)`.
 * @param {(axis: 0 | 1) => number} getCoordinate
 * @returns {Point}
 */
export function createPoint(getCoordinate) {
  return [getCoordinate(0), getCoordinate(1)];
}

/** Positions each frame's `.content` element, and dispatches "change" when it has moved. */
export class Viewport extends EventTarget {
  #frames;
  #maxScale;
  #scaleLabel = element("span", { className: "scale" });
  /** @type {Point} */
  #contentSize = [1, 1];
  /** @type {Point} The point of the content at the centre of a frame. */
  #center = [0, 0];
  /** The scale, unless it is less than that which fits the content. */
  #requestedScale = 0;

  /**
   * @param {HTMLElement[]} frames
   * @param {HTMLElement} toolbar Receives the zoom buttons.
   * @param {number} maxScale In CSS pixels per unit of the content.
   */
  constructor(frames, toolbar, maxScale) {
    super();
    this.#frames = frames;
    this.#maxScale = maxScale;
    /** @type {(text: string, ariaLabel: string, factor: number) => HTMLElement} */
    const createButton = (text, ariaLabel, factor) =>
      element("button", { ariaLabel, onclick: () => this.zoomBy(factor) }, text);
    toolbar.append(
      createButton("−", "Zoom out", 1 / ZOOM_STEP),
      createButton("+", "Zoom in", ZOOM_STEP),
      createButton("Fit", "Fit to the frame", 0),
      this.#scaleLabel,
    );
    for (const frame of frames) this.#addListeners(frame);
    new ResizeObserver(() => this.#render()).observe(frames[0]);
  }

  /** @returns {Point} */
  get frameSize() {
    return [this.#frames[0].clientWidth, this.#frames[0].clientHeight];
  }

  get contentSize() {
    return this.#contentSize;
  }

  /** CSS pixels per unit of the content. */
  get scale() {
    return Math.max(this.#fitScale, Math.min(this.#requestedScale, this.#maxScale));
  }

  /** The content's top left corner, in the frame. */
  get origin() {
    return createPoint((axis) => this.frameSize[axis] / 2 - this.#center[axis] * this.scale);
  }

  get #fitScale() {
    // A hidden frame has size 0.
    return Math.min(...createPoint((axis) => (this.frameSize[axis] || 1) / this.contentSize[axis]));
  }

  /**
   * Shows new content, unless its size is unchanged.
   * @param {Point} size
   * @param {number} preferredScale The initial scale, if the content would fit only at a much
   *   smaller one.
   */
  setContentSize(size, preferredScale = 0) {
    if (String(size) === String(this.#contentSize)) return;
    this.#contentSize = size;
    this.#center = createPoint((axis) => size[axis] / 2);
    this.#requestedScale = this.#fitScale < 0.75 * preferredScale ? preferredScale : 0;
    this.#render();
  }

  /** @param {Point} framePoint */
  convertToContent(framePoint) {
    return createPoint((axis) => (framePoint[axis] - this.origin[axis]) / this.scale);
  }

  /**
   * @param {number} factor
   * @param {Point} anchor The point of the frame that does not move.
   */
  zoomBy(factor, anchor = createPoint((axis) => this.frameSize[axis] / 2)) {
    const contentPoint = this.convertToContent(anchor);
    const scale = this.scale * factor;
    // Content that fits keeps fitting when the frame is resized.
    this.#requestedScale = scale > 1.001 * this.#fitScale ? scale : 0;
    const { origin } = this;
    this.#panBy(
      createPoint((axis) => anchor[axis] - origin[axis] - contentPoint[axis] * this.scale),
    );
  }

  /**
   * Centres `contentPoint` if it is outside the frame or near its edge.
   * @param {Point} contentPoint
   */
  revealPoint(contentPoint) {
    const offsets = createPoint(
      (axis) =>
        (Math.abs(contentPoint[axis] - this.#center[axis]) * this.scale) / this.frameSize[axis],
    );
    if (Math.max(...offsets) < 0.4) return;
    this.#center = contentPoint;
    this.#render();
  }

  /** @param {Point} offset In CSS pixels. */
  #panBy(offset) {
    this.#center = createPoint((axis) => this.#center[axis] - offset[axis] / this.scale);
    this.#render();
  }

  #render() {
    const { scale, contentSize, frameSize } = this;
    if (!frameSize[0]) return;
    this.#center = createPoint((axis) => {
      const margin = Math.min(frameSize[axis] / scale, contentSize[axis]) / 2;
      return Math.min(Math.max(this.#center[axis], margin), contentSize[axis] - margin);
    });
    const [left, top] = this.origin.map((value) => `${value}px`);
    const [width, height] = contentSize.map((value) => `${value * scale}px`);
    for (const frame of this.#frames) {
      Object.assign($(".content", frame).style, { left, top, width, height });
      frame.classList.toggle("zoomed", scale > this.#fitScale);
      frame.classList.toggle("magnified", scale >= 3);
    }
    this.#scaleLabel.textContent = `${Math.round(100 * scale)}%`;
    this.dispatchEvent(new Event("change"));
  }

  /** @param {HTMLElement} frame */
  #addListeners(frame) {
    /** @type {Map<number, Point>} The position of each pointer that is down. */
    const pointers = new Map();
    /** @type {(event: MouseEvent) => Point} */
    const locateEvent = ({ clientX, clientY }) => {
      const { left, top } = frame.getBoundingClientRect();
      return [clientX - left, clientY - top];
    };
    frame.onpointerdown = (event) => {
      // The context menu would swallow the release of the secondary button.
      if (event.button === 2) return;
      frame.setPointerCapture(event.pointerId);
      pointers.set(event.pointerId, locateEvent(event));
    };
    frame.onpointerup = frame.onpointercancel = ({ pointerId }) => pointers.delete(pointerId);
    frame.ondragstart = (event) => event.preventDefault();
    frame.onpointermove = (event) => {
      const [previous, current] = [pointers.get(event.pointerId), locateEvent(event)];
      if (!previous) return;
      pointers.set(event.pointerId, current);
      const other = pointers.values().find((point) => point !== current);
      if (!other) return this.#panBy(createPoint((axis) => current[axis] - previous[axis]));
      const [before, after] = [previous, current].map(
        ([x, y]) => Math.hypot(x - other[0], y - other[1]) || 1,
      );
      this.zoomBy(after / before, other);
    };
    frame.addEventListener("wheel", (event) => {
      // The page scrolls if there is nothing to zoom out of.
      if (event.deltaY >= 0 && this.scale === this.#fitScale && !event.ctrlKey) return;
      event.preventDefault();
      this.zoomBy(2 ** (-event.deltaY / WHEEL_DOUBLING), locateEvent(event));
    });
    frame.onkeydown = (event) => {
      if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
      const direction = PAN_DIRECTIONS[event.key];
      const factor = { "+": ZOOM_STEP, "=": ZOOM_STEP, "-": 1 / ZOOM_STEP, 0: 0 }[event.key];
      if (direction) this.#panBy(createPoint((axis) => PAN_STEP * direction[axis]));
      else if (factor !== undefined) this.zoomBy(factor);
      else return;
      event.preventDefault();
    };
  }
}
