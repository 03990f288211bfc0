// Records and draws the strokes on a photo. They are polylines in the photo's pixels, which the
// server rasterises, so their precision does not depend on the size of the preview.

import { createPoint } from "./viewport.js";

/** @import { Point, Viewport } from "./viewport.js" */

/**
 * @typedef {object} Stroke
 * @property {number[] | null} color Red, green and blue, or null for the eraser.
 * @property {number} diameter In pixels of the photo.
 * @property {Point[]} points The column and row of each vertex.
 */

export class StrokeLayer {
  #canvas;
  #viewport;
  /** @type {Stroke[]} */
  #strokes = [];
  /** @type {Stroke | undefined} The stroke that is being drawn. */
  #activeStroke;

  /**
   * @param {HTMLCanvasElement} canvas Covers a frame of `viewport`.
   * @param {Viewport} viewport
   */
  constructor(canvas, viewport) {
    this.#canvas = canvas;
    this.#viewport = viewport;
    viewport.addEventListener("change", () => this.#draw());
  }

  /** @param {Stroke[]} strokes */
  showStrokes(strokes) {
    this.#strokes = strokes;
    this.#draw();
  }

  /**
   * Starts or extends the active stroke.
   * @param {Point} position As fractions of the canvas's width and height.
   * @param {Omit<Stroke, "points">} brush
   */
  addPoint(position, brush) {
    const viewport = this.#viewport;
    const framePoint = createPoint((axis) => position[axis] * viewport.frameSize[axis]);
    const point = createPoint((axis) => Math.floor(viewport.convertToContent(framePoint)[axis]));
    this.#activeStroke ??= { ...brush, points: [] };
    const { points } = this.#activeStroke;
    if (String(points.at(-1)) !== String(point)) points.push(point);
    this.#draw();
  }

  /** Returns the active stroke, which stays visible until the next `showStrokes`. */
  finishStroke() {
    const stroke = this.#activeStroke;
    this.#activeStroke = undefined;
    if (stroke) this.#strokes = [...this.#strokes, stroke];
    return stroke;
  }

  #draw() {
    const { frameSize, contentSize, origin, scale } = this.#viewport;
    // Setting the size also clears the canvas and resets its context.
    [this.#canvas.width, this.#canvas.height] = frameSize.map((side) => side * devicePixelRatio);
    const context = /** @type {CanvasRenderingContext2D} */ (this.#canvas.getContext("2d"));
    context.scale(devicePixelRatio, devicePixelRatio);
    context.transform(scale, 0, 0, scale, ...origin);
    context.rect(0, 0, ...contentSize);
    context.clip();
    // Vertices are at the centres of pixels.
    context.translate(0.5, 0.5);
    context.lineCap = context.lineJoin = "round";
    for (const { color, diameter, points } of this.#strokes.concat(this.#activeStroke ?? [])) {
      context.globalCompositeOperation = color ? "source-over" : "destination-out";
      context.strokeStyle = `rgb(${color ?? [0, 0, 0]})`;
      context.lineWidth = Math.max(diameter, 1 / scale);
      context.beginPath();
      // A segment of zero length would not be drawn.
      context.moveTo(points[0][0] + 0.01, points[0][1]);
      for (const point of points) context.lineTo(...point);
      context.stroke();
    }
  }
}
