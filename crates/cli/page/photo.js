// The Photo view.

import { paintable } from "./brush.js";
import { $, chooser, download, element, withFile } from "./common.js";
import { PhotoPane } from "./modules/photo_pane.js";
import { fetchContent } from "./modules/requests.js";
import { StrokeLayer } from "./modules/stroke_layer.js";
import { ViewStore } from "./modules/view_store.js";
import { Viewport } from "./modules/viewport.js";

const COLOURS = { blue: "#0072b2", yellow: "#f0e442", green: "#009e73", pink: "#cc79a7", red: "#d55e00", sky: "#56b4e9" };
const HINTS = {
  denoise: "",
  inpaint: "Paint over what should go.",
  segment: "Paint a stroke in each region, in at least two colours.",
};
const layer = $("#paint");
const viewport = new Viewport([...document.querySelectorAll("#photo .frame")], $("#photo-zoom"), 32);
const [beforePane, afterPane] = [$("#before"), $("#after")].map((image) => new PhotoPane(image, viewport));
const strokeLayer = new StrokeLayer(layer, viewport);
// The files that were opened, by upload identifier, in case the server evicts one.
const files = new Map();
// The state on screen, and the photo and task of the result on screen, as JSON.
let shownState, resultSubject;

// A state has the file's `name`, the `photo` as its upload and operations, the task, and each task's `strokes`.
export const store = new ViewStore({
  root: $("#photo"),
  isPersistent: false,
  async createState(call) {
    return spoiled(await take(call, { action: action() }, new File([await fetchContent("coffee.jpg")], "coffee.jpg")));
  },
  prepareState: ({ photo }, call) => fetchPreview(call, photo),
  renderState: repaint,
  selectInputs: ({ name, photo, action, strokes }) => ({ name, action, photo: withOperation(photo, { action, strokes: strokes[action] }) }),
  computeResult: ({ photo }, call) => fetchPreview(call, photo).catch((error) => (error.details?.needs_strokes ? null : Promise.reject(error))),
  renderResult: show,
});

const action = () => $("[name=task]:checked").value;
const colour = () => (action() === "segment" ? $("[name=colour]:checked").value : COLOURS.red);
const tool = () => $("[name=tool]:checked").value;
const parseColor = (hex) => [1, 3, 5].map((index) => parseInt(hex.slice(index, index + 2), 16));
const withOperation = (photo, operation) => ({ ...photo, operations: [...photo.operations, operation] });
const withStrokes = (state, action, strokes) => ({ ...state, strokes: { ...state.strokes, [action]: strokes } });
const describeSubject = ({ photo, action }) => JSON.stringify([photo, action]);

const upload = (call, file) => withFile(file, (address) => call("upload", { file: address }));

// Calls an endpoint whose `body` names a photo, and repeats the upload if the server needs it.
function callWithPhoto(call, endpoint, body, options) {
  return call(endpoint, body, options).catch(async (error) => {
    if (!error.details?.needs_upload) throw error;
    await upload(call, files.get(body.photo.upload_id));
    return call(endpoint, body, options);
  });
}

const fetchPreview = (call, photo, crop) => callWithPhoto(call, "photo", { photo, crop }, { isCached: !crop });

function show(result, { photo, action }) {
  resultSubject = describeSubject(shownState);
  $("#remark").textContent = result?.remark ?? HINTS[action];
  $("#remark").hidden = false;
  if (result) afterPane.showPhoto(result.shown, (call, crop) => fetchPreview(call, photo, crop));
  else afterPane.hidePhoto();
  $("#after").parentNode.hidden = false;
  if (!result?.colors) return;
  const selected = $("#region").value;
  const createOption = (color) => {
    const [name, value] = Object.entries(COLOURS).find(([, hex]) => String(parseColor(hex)) === String(color));
    return element("option", { value, selected: value === selected }, name);
  };
  $("#region").replaceChildren(...result.colors.map(createOption));
}

function repaint(state, { shown, size }) {
  const [width, height] = size;
  shownState = state;
  $(`[name=task][value=${state.action}]`).checked = true;
  $("#pixels").textContent = `${width} x ${height} pixels`;
  if (String(size) !== String(viewport.contentSize)) {
    // The slider's values are odd, so that a brush is centred on a pixel.
    const longerSide = Math.max(width, height);
    Object.assign($("#size"), { max: Math.max(Math.round(longerSide / 12), 9) | 1, value: Math.round(longerSide / 50) | 1 });
    $("#photo").style.setProperty("--aspect-ratio", width / height);
    viewport.setContentSize(size);
    $("#size").dispatchEvent(new Event("input"));
  }
  beforePane.showPhoto(shown, (call, crop) => fetchPreview(call, state.photo, crop));
  strokeLayer.showStrokes(state.strokes[state.action] ?? []);
  // An outdated result is dimmed, but that of another photo or task would mislead.
  $("#after").parentNode.hidden = $("#remark").hidden = describeSubject(state) !== resultSubject;
  $("#tools").hidden = layer.hidden = action() === "denoise";
  $("#colours").hidden = $("#outputs").hidden = action() !== "segment";
  $("#keep").hidden = action() === "segment";
}

async function take(call, state, file) {
  const { upload_id } = await upload(call, file);
  files.set(upload_id, file);
  return { ...state, name: file.name.replace(/\.[^.]*$/, ""), photo: { upload_id, operations: [] }, strokes: { inpaint: [], segment: [] } };
}

const spoiled = (state) => ({ ...state, photo: withOperation(state.photo, { action: "add_noise" }) });

export function drop([file]) {
  store.edit((state, call) => take(call, state, file));
}

for (const [ariaLabel, value] of Object.entries(COLOURS)) {
  const swatch = element("input", { type: "radio", name: "colour", value, ariaLabel, checked: value === COLOURS.blue });
  swatch.style.background = value;
  $("#colours").append(swatch);
}
document.querySelectorAll("[name=task]").forEach((radio) => (radio.onchange = () => store.edit((state) => ({ ...state, action: radio.value }), { isUndoable: false })));
chooser($("#open"), $("#file"), drop);
$("#spoil").onclick = () => store.edit(spoiled);
$("#keep").onclick = () =>
  store.useResult((_, { photo, action }) => store.edit((state) => ({ ...(action === "inpaint" ? withStrokes(state, action, []) : state), photo })));
$("#run").onclick = () => store.open();
$("#download").onclick = () =>
  store.useResult(async (_, { name, photo, action }, call) => {
    const output = action === "segment" ? { kind: $("#output").value, color: parseColor($("#region").value) } : null;
    const file = await callWithPhoto(call, "export", { photo, output });
    download(file, `${name}-${output?.kind ?? action}.${file.type === "image/tiff" ? "tif" : "png"}`);
  });
$("#output").onchange = () => ($("#region").disabled = !["cutout", "mask"].includes($("#output").value));
$("#wipe").onclick = () => store.edit((state) => (state.strokes[state.action]?.length ? withStrokes(state, state.action, []) : state));
const updatePreview = paintable(layer, {
  brush: () => ({ width: ($("#size").value * viewport.scale) / Math.max(...viewport.frameSize) }),
  paint: (position) => strokeLayer.addPoint(position, { color: tool() === "eraser" ? null : parseColor(colour()), diameter: $("#size").valueAsNumber }),
  after() {
    const [stroke, { photo, action }] = [strokeLayer.finishStroke(), shownState];
    // The photo that was painted may be replaced by an edit that is still running.
    store.edit((state) => (state.photo.upload_id === photo.upload_id ? withStrokes(state, action, [...state.strokes[action], stroke]) : state));
  },
});
$("#size").oninput = updatePreview;
viewport.addEventListener("change", updatePreview);
