// Plays the films of one or two lanes together.

import { $, element } from "./common.js";

let films = [];
let timer;

// Each film has its lane's `node`, and the server's frames, charts and verdict.
export function load(newFilms, fromStart) {
  films = newFilms;
  for (const film of films) {
    $(".first", film.node).src = film.frames[0].picture;
    film.veils = film.charts.map(() => element("div", { className: "future" }));
    const chart = ({ figure, title }, place) =>
      element("div", { className: "chart" }, element("img", { src: figure, alt: title }), film.veils[place]);
    $(".charts", film.node).replaceChildren(...film.charts.map(chart));
  }
  $("#time").max = Math.max(0, ...films.map(({ frames }) => frames.length - 1));
  seek(Infinity);
  if (fromStart && !matchMedia("(prefers-reduced-motion)").matches) toggle();
}

function draw() {
  for (const { node, frames, charts, veils, verdict, finding, explanation } of films) {
    const place = Math.min($("#time").valueAsNumber, frames.length - 1);
    const { picture, sweep, changes, energy } = frames[place];
    const isOver = place === frames.length - 1;
    $(".now", node).src = picture;
    $(".when", node).textContent = `Sweep ${sweep}, ${changes} changes\n${energy === null ? "" : `Energy ${energy.toPrecision(5)}`}`;
    $(".verdict", node).className = `verdict ${isOver ? (["stored", "near"].includes(verdict) ? "stored" : "bad") : ""}`;
    $(".verdict", node).textContent = isOver ? finding : "Recalling…";
    $(".explanation", node).textContent = explanation;
    $(".explanation", node).style.visibility = isOver ? "" : "hidden";
    charts.forEach(({ places }, chart) => {
      veils[chart].hidden = isOver;
      Object.assign(veils[chart].style, { left: `${100 * places[place]}%`, right: `${99.6 - 100 * places.at(-1)}%` });
    });
  }
}

function pause() {
  timer = clearInterval(timer);
  $("#play").textContent = "Play";
}

function seek(place) {
  pause();
  $("#time").value = Math.min(place, $("#time").max);
  draw();
}

export function step(by) {
  seek($("#time").valueAsNumber + by);
}

export function toggle() {
  if (timer) return pause();
  const time = $("#time");
  if (time.value === time.max) seek(0);
  $("#play").textContent = "Pause";
  timer = setInterval(
    () => {
      time.stepUp();
      draw();
      if (time.value === time.max) pause();
    },
    Math.min(500, 2000 / time.max),
  );
}

$("#play").onclick = toggle;
$("#back").onclick = () => step(-1);
$("#step").onclick = () => step(1);
$("#time").oninput = () => step(0);
