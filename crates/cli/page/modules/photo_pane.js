// Shows a photo's preview, and over it the visible part at the screen's resolution when zoomed in.

import { element, loaded, say } from "../common.js";
import { Job } from "./requests.js";
import { createPoint } from "./viewport.js";

/** @import { Call } from "./requests.js" */
/** @import { Viewport } from "./viewport.js" */

/** @typedef {(call: Call, crop: number[]) => Promise<{shown: string}>} FetchCrop */

/** Milliseconds for which the viewport must rest before the detail is requested. */
const DETAIL_DELAY = 120;

export class PhotoPane {
  #preview;
  #viewport;
  #detail = element("img");
  /** @type {FetchCrop | undefined} */
  #fetchCrop;
  /** @type {Job | undefined} */
  #job;
  #timer = 0;

  /**
   * @param {HTMLImageElement} preview In the content of a frame of `viewport`.
   * @param {Viewport} viewport
   */
  constructor(preview, viewport) {
    this.#preview = preview;
    this.#viewport = viewport;
    viewport.addEventListener("change", () => this.#scheduleDetail());
    preview.addEventListener("load", () => this.#scheduleDetail());
  }

  /**
   * @param {string} url The preview of the whole photo.
   * @param {FetchCrop} fetchCrop Requests the pixels between a left, top, right and bottom edge.
   */
  showPhoto(url, fetchCrop) {
    if (this.#preview.hidden || this.#preview.src !== url) {
      this.#preview.src = url;
      this.#preview.hidden = false;
      this.#detail.remove();
    }
    // Photos that differ in a few pixels may have the same preview.
    this.#fetchCrop = fetchCrop;
    this.#scheduleDetail();
  }

  hidePhoto() {
    this.#cancelDetail();
    this.#fetchCrop = undefined;
    this.#preview.hidden = true;
    this.#detail.remove();
  }

  #cancelDetail() {
    clearTimeout(this.#timer);
    this.#job?.cancel();
    this.#job = undefined;
  }

  #scheduleDetail() {
    this.#cancelDetail();
    this.#timer = setTimeout(() => this.#loadDetail(), DETAIL_DELAY);
  }

  async #loadDetail() {
    const [viewport, fetchCrop] = [this.#viewport, this.#fetchCrop];
    const { contentSize, frameSize, scale } = viewport;
    const neededWidth = contentSize[0] * Math.min(scale * devicePixelRatio, 1);
    if (!fetchCrop || this.#preview.naturalWidth >= neededWidth) return this.#detail.remove();
    const [start, end] = [viewport.convertToContent([0, 0]), viewport.convertToContent(frameSize)];
    const [left, top] = createPoint((axis) => Math.max(Math.floor(start[axis]), 0));
    const [right, bottom] = createPoint((axis) =>
      Math.min(Math.ceil(end[axis]), contentSize[axis]),
    );
    const job = new Job();
    this.#job = job;
    const failure = await job.run(async (call) => {
      const detail = await loaded((await fetchCrop(call, [left, top, right, bottom])).shown);
      if (this.#job !== job) return;
      Object.assign(detail, { className: "detail", alt: "" });
      Object.assign(detail.style, {
        left: `${(100 * left) / contentSize[0]}%`,
        top: `${(100 * top) / contentSize[1]}%`,
        width: `${(100 * (right - left)) / contentSize[0]}%`,
        height: `${(100 * (bottom - top)) / contentSize[1]}%`,
      });
      this.#detail.remove();
      this.#detail = detail;
      this.#preview.after(detail);
    });
    if (failure?.errorMessage) say(failure.errorMessage);
  }
}
