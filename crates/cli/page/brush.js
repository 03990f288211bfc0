// Painting on a canvas, with a pointer or with the keyboard.

import { element } from "./common.js";

// `brush` gives the colour, and the width as a share of the canvas's longer side.
// `paint`, if given, receives each position in place of the canvas. Returns a function that
// updates the brush preview.
export function paintable(canvas, { brush, paint, after }) {
  const tip = element("span", { className: "tip" });
  canvas.after(tip);
  let at = { x: 0.5, y: 0.5 };
  let isDown = false;

  // Whole pixels, since a soft edge would blend the colours that stand for labels.
  function moveTo(to) {
    const [from, { colour, width }] = [at, brush()];
    at = { x: Math.min(Math.max(to.x, 0), 0.9999), y: Math.min(Math.max(to.y, 0), 0.9999) };
    Object.assign(tip.style, { left: `${100 * at.x}%`, top: `${100 * at.y}%` });
    tip.style.width = `${(100 * width * Math.max(canvas.width, canvas.height)) / canvas.width}%`;
    if (!isDown) return;
    if (paint) return paint([at.x, at.y]);
    const context = Object.assign(canvas.getContext("2d"), { fillStyle: colour });
    const side = Math.max(1, Math.round(width * Math.max(canvas.width, canvas.height)));
    const steps = Math.ceil(Math.hypot((at.x - from.x) * canvas.width, (at.y - from.y) * canvas.height)) + 1;
    for (let step = 1; step <= steps; step++) {
      const corner = (axis, length) => Math.round((from[axis] + ((at[axis] - from[axis]) * step) / steps) * length - side / 2);
      context.fillRect(corner("x", canvas.width), corner("y", canvas.height), side, side);
    }
  }

  function press() {
    isDown = true;
    moveTo(at);
  }

  function lift() {
    if (isDown) after();
    isDown = false;
  }

  const place = ({ offsetX, offsetY }) => ({ x: offsetX / canvas.clientWidth, y: offsetY / canvas.clientHeight });
  canvas.onpointerdown = (event) => {
    // Other buttons and Shift are for panning.
    if (event.button || event.shiftKey) return;
    event.stopPropagation();
    if (!event.isPrimary) return;
    canvas.setPointerCapture(event.pointerId);
    moveTo(place(event));
    press();
  };
  canvas.onpointermove = (event) => event.isPrimary && moveTo(place(event));
  canvas.onpointerup = canvas.onpointercancel = canvas.onblur = lift;
  canvas.onkeyup = ({ key }) => key === " " && lift();
  canvas.onkeydown = (event) => {
    const [x, y] = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1], " ": [0, 0] }[event.key] ?? [];
    if (x === undefined || event.shiftKey) return;
    event.preventDefault();
    moveTo({ x: at.x + x / Math.min(canvas.width, 40), y: at.y + y / Math.min(canvas.height, 40) });
    if (event.key === " ") press();
  };
  moveTo(at);
  return () => moveTo(at);
}
