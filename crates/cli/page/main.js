// The tabs, and what all views share.

import { $, say } from "./common.js";
import * as memory from "./memory.js";
import { cancelJobs, describeError } from "./modules/requests.js";
import { loadValue, saveValue } from "./modules/session.js";
import * as network from "./network.js";
import * as photo from "./photo.js";

const views = { memory, network, photo };
const tabs = [...document.querySelectorAll("[role=tab]")];
const opened = new Set();
let shown;

function show(tab) {
  shown = views[tab.getAttribute("aria-controls")];
  for (const other of tabs) {
    other.ariaSelected = other === tab;
    other.tabIndex = other === tab ? 0 : -1;
    $(`#${other.getAttribute("aria-controls")}`).hidden = other !== tab;
  }
  say("");
  if (!opened.has(shown)) shown.store.open();
  opened.add(shown);
  saveValue("tab", tabs.indexOf(tab));
}

tabs.forEach((tab, place) => {
  tab.onclick = () => show(tab);
  tab.onkeydown = ({ key }) => {
    const next = tabs[place + { ArrowLeft: -1, ArrowRight: 1 }[key]];
    next?.focus();
    next?.click();
  };
});

for (const output of document.querySelectorAll("output")) {
  const slider = output.previousElementSibling;
  const update = () => (output.value = slider.value);
  slider.addEventListener("input", update);
  update();
}

$("#cancel").onclick = cancelJobs;
$("#dismiss").onclick = () => say("");
addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    cancelJobs();
    say("");
  } else if ((event.ctrlKey || event.metaKey) && /^[zy]$/i.test(event.key) && !event.target.matches("[type=text]")) {
    event.preventDefault();
    if (event.shiftKey || event.key === "y") shown.store.redo();
    else shown.store.undo();
  } else if (!event.ctrlKey && !event.metaKey && !event.target.matches("select, [type=number], [type=text]")) {
    shown.keys?.[event.key]?.();
  }
});
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  if (event.dataTransfer.files.length) shown.drop?.([...event.dataTransfer.files]);
});
addEventListener("error", ({ error, message }) => say(describeError(error ?? message)));
addEventListener("unhandledrejection", ({ reason }) => say(describeError(reason)));
show(tabs[loadValue("tab") ?? 0]);
