// The Memory view.

import { paintable } from "./brush.js";
import { $, chooser, download, element, loaded, say, withFile } from "./common.js";
import { captureInteger, renderItems, setDisabled } from "./modules/controls.js";
import { addPatterns, createSets, listNames, removePattern } from "./modules/pattern_sets.js";
import { persistControl } from "./modules/session.js";
import { ViewStore } from "./modules/view_store.js";
import * as player from "./player.js";

// The server limits a page index to that of the last page.
const LAST_PAGE = 2 ** 31;
const cue = $("#cue");
const lanes = [0, 1].map(() => ({ node: $("#lane").content.firstElementChild.cloneNode(true) }));
// The server's rules, its datasets, and the rule of the user's memory.
let rules, datasets, userRule;
// What is on screen: the name of the set, the page of thumbnails, and the cue's image.
let shownSet, shownPage, shownCue;
let fromStart = true;

export const store = new ViewStore({
  root: $("#memory"),
  isPersistent: true,
  createState,
  prepareState: train,
  renderState,
  selectInputs: selectRequests,
  computeResult: (requests, call) => Promise.all(requests.map((request) => call("recall", request))),
  renderResult(films) {
    player.load(films.map((film, index) => ({ node: lanes[index].node, ...film })), fromStart);
  },
});

const chosen = () => $("#set").value;
const inUse = (state) => state.lanes.slice(0, state.isPair ? 2 : 1);
const recipe = (state, lane) => ({ ...state.sets[state.chosen], ...lane });
const withSet = (state, name, patterns) => ({ ...state, sets: { ...state.sets, [name]: patterns } });
// `picks` are the stored patterns from which the cue was made.
const withCue = (state, name, picture, picks = [], tieCount = 0) => ({ ...state, cues: { ...state.cues, [name]: { picture, picks, tieCount } } });
const createPatterns = (call, state, name, source) => call("patterns", { set: state.sets[name].set, source });

async function createState(call, savedState) {
  if (!rules) {
    ({ rules, datasets, given: userRule } = await call("start"));
    if (!userRule) $("#set [value=given]").remove();
    const options = new Set([...rules.map(({ name }) => name), userRule ?? "modern"]);
    for (const { node } of lanes) $(".rule", node).append(...[...options].map((name) => element("option", {}, name)));
  }
  // Each set keeps its own edits and cue, so that choosing another loses nothing.
  const initialState = { sets: createSets(datasets), cues: {}, isPair: false, isMixing: false, seed: 1, patternSeed: 0 };
  return savedState ?? chooseSet(initialState, userRule ? "given" : "few");
}

async function train(state, call) {
  const patterns = state.sets[state.chosen];
  const recipes = listNames(patterns, datasets).size ? inUse(state).map((lane) => recipe(state, lane)) : [];
  const memories = await Promise.all(recipes.map((body) => call("memory", body, { isCached: true })));
  const page = recipes.length
    ? await call("thumbnails", { recipe: recipes[0], page_index: state.pageIndex }, { isCached: true })
    : { patterns: [], page_index: 0, page_count: 0 };
  const picture = state.cues[state.chosen]?.picture ?? page.patterns[0]?.picture ?? datasets[patterns.set].blank;
  return { memories, page, picture, image: await loaded(picture) };
}

function selectRequests(state, { memories, picture }) {
  const [temperature, byNeuron] = [$("#temperature").valueAsNumber, $("#pace").value === "neuron"];
  const common = { picture, damage: `random:${$("#noise").value}`, temperature, seed: state.seed, by_neuron: byNeuron };
  return memories.map((_, index) => ({ ...common, recipe: recipe(state, state.lanes[index]) }));
}

function renderState(state, { memories, page, picture, image }) {
  [$("#set").value, $("#compare").checked, $("#mix").checked] = [state.chosen, state.isPair, state.isMixing];
  shownSet = state.chosen;
  // A lane that is inserted again loses the focus.
  lanes.slice(memories.length).forEach(({ node }) => node.remove());
  $("#lanes").append(...lanes.slice($("#lanes").children.length, memories.length).map(({ node }) => node));
  $("#empty").hidden = memories.length > 0;
  memories.forEach(({ k, multilevel, stability, weights }, place) => {
    const { node } = lanes[place];
    $(".rule", node).value = state.lanes[place].rule;
    const rule = rules.find(({ name }) => name === $(".rule", node).value.split(":")[0]);
    Object.assign($(".k", node), { value: k, disabled: !multilevel });
    $(".about", node).textContent = rule.about;
    $(".stability", node).textContent = `${stability}.`;
    $("details", node).hidden = !weights;
    if (weights) $(".weights", node).src = weights;
  });
  const { picks = [], tieCount = 0 } = state.cues[shownSet] ?? {};
  const dataset = datasets[state.sets[shownSet].set];
  $("#count").textContent = memories.length ? `${memories[0].count} in ${memories[0].neurons} neurons` : "No patterns yet";
  $("#activity").disabled = !dataset.is_binary;
  // Any other colour would be stored as black or white.
  $("#ink").parentNode.hidden = dataset.is_black_and_white;
  $("#cue-ties").hidden = !tieCount;
  $("#cue-ties").textContent = `The patterns tie at ${tieCount} values, with as many votes for black as for white. Those are set at random.`;
  renderThumbnails(page, picks);
  renderCue(picture, image);
}

function renderThumbnails(page, picks) {
  renderItems($("#patterns"), page.patterns, thumbnail, $("#add"));
  shownPage = page;
  page.patterns.forEach(({ name }, index) => {
    const item = $("#patterns").children[index];
    item.classList.remove("removing");
    $(".pick", item).ariaPressed = picks.some((pick) => pick.name === name);
  });
  $("#pages").hidden = page.page_count < 2;
  Object.assign($("#page"), { value: page.page_index + 1, max: page.page_count });
  $("#page-count").textContent = `of ${page.page_count}`;
  setDisabled([$("#previous")], page.page_index === 0);
  setDisabled([$("#next")], page.page_index + 1 >= page.page_count);
}

function renderCue(picture, image) {
  // Drawing the same image again would erase a stroke in progress.
  if (picture === shownCue) return;
  shownCue = picture;
  if (cue.width !== image.width) $("#cue-size").value = Math.round(0.1 * Math.max(image.width, image.height));
  Object.assign(cue, { width: image.width, height: image.height }).getContext("2d").drawImage(image, 0, 0);
  $("#cue-size").dispatchEvent(new Event("input"));
}

// Queues an edit of the set on screen, whose name `update` also receives. Until the user changes the
// cue it is the first thumbnail, so it is fixed here before the thumbnails can change.
function editSet(update, options) {
  const [name, picture] = [shownSet ?? chosen(), shownPage?.patterns.length && shownCue];
  fromStart = options?.fromStart ?? true;
  store.edit((state, call) => update(state.cues[name] || !picture ? state : withCue(state, name, picture), name, call), options);
}

function editSettings(key, update) {
  fromStart = true;
  store.edit(update, { key });
}

function recall(isAnimated) {
  fromStart = isAnimated;
  store.refreshResult();
}

function thumbnail({ name, picture }) {
  const pick = element("button", { className: "pick", title: `Use ${name} as the cue` }, element("img", { src: picture, alt: "" }), name);
  pick.onclick = () => editSet((state, set, call) => pickPattern(state, set, { name, picture }, call));
  const remove = element("button", { className: "remove", ariaLabel: `Forget ${name}` }, "×");
  remove.onclick = ({ detail }) => {
    // The second click of a double click lands on the pattern that has moved into this position.
    if (detail > 1) return;
    remove.parentNode.classList.add("removing");
    editSet((state, set) => {
      const patterns = removePattern(state.sets[set], name, datasets);
      return patterns === state.sets[set] ? state : withSet(state, set, patterns);
    });
  };
  return element("li", {}, pick, remove);
}

async function pickPattern(state, set, pattern, call) {
  if (!state.isMixing) return withCue(state, set, pattern.picture, [pattern]);
  const { picks = [] } = state.cues[set] ?? {};
  const others = picks.filter(({ name }) => name !== pattern.name);
  const mixed = others.length < picks.length ? others : [...picks, pattern];
  if (!mixed.length) return withCue(state, set, pattern.picture);
  const { pictures, tie_count } = await createPatterns(call, state, set, { mixture: mixed.map(({ picture }) => picture) });
  return withCue(state, set, pictures[0], mixed, tie_count);
}

const withPatterns = (state, set, patterns) => withSet(state, set, addPatterns(state.sets[set], patterns, datasets));

function chooseSet(state, name) {
  const usual = { few: ["projection", "hebb"], letters: ["projection", "hebb"], photos: ["guided", "projection"], given: [userRule, "guided"] }[name];
  return { ...state, chosen: name, pageIndex: 0, lanes: (usual ?? ["hebb", "projection"]).map((rule) => ({ rule, k: null })) };
}

// Good files are kept even if others are bad.
export function drop(files) {
  const target = ["few", "letters"].includes(chosen()) ? "photos" : chosen();
  editSettings(undefined, async (state, call) => {
    const fitted = (file) => withFile(file, (address) => createPatterns(call, state, target, { file: address }));
    const results = [];
    for (const file of files) results.push(await fitted(file).catch((error) => (error.name === "Error" ? { error } : Promise.reject(error))));
    const errors = results.flatMap(({ error }) => error?.message ?? []);
    if (errors.length) say(errors.join(". "));
    const patterns = results.flatMap(({ pictures }, place) => (pictures ? { name: files[place].name.replace(/(.)\.[^.]*$/, "$1"), picture: pictures[0] } : []));
    if (!patterns.length) return state;
    const next = withPatterns(state.chosen === target ? state : chooseSet(state, target), target, patterns);
    return { ...withCue(next, target, patterns.at(-1).picture), pageIndex: LAST_PAGE };
  });
}

function keepCue() {
  const picture = (shownCue = cue.toDataURL());
  editSet((state, set) => withCue(state, set, picture), { fromStart: false });
}

function turnPage(getIndex) {
  editSet((state) => ({ ...state, pageIndex: Math.max(getIndex(), 0) }), { isUndoable: false });
}

export const keys = { p: player.toggle, ",": () => player.step(-1), ".": () => player.step(1) };

lanes.forEach(({ node }, index) => {
  const withLane = (state, change) => ({ ...state, lanes: state.lanes.with(index, { ...state.lanes[index], ...change }) });
  $(".rule", node).onchange = ({ target: { value } }) => editSettings(`rule ${index}`, (state) => withLane(state, { rule: value }));
  $(".k", node).onchange = ({ target }) => {
    const getK = captureInteger(target, "K");
    editSettings(`k ${index}`, (state) => withLane(state, { k: getK() || null }));
  };
  $(".save", node).onclick = () => store.useResult(async (_, requests, call) => download(await call("save", requests[index].recipe), "memory.ceil"));
});
["#noise", "#temperature", "#pace"].forEach((selector) => persistControl($(selector)));

$("#set").onchange = ({ target: { value } }) => editSettings("set", (state) => chooseSet(state, value));
$("#compare").onchange = ({ target: { checked } }) => editSettings("compare", (state) => ({ ...state, isPair: checked }));
$("#pace").onchange = () => recall(true);
$("#noise").oninput = $("#temperature").oninput = () => recall(false);
$("#reseed").onclick = () => editSettings(undefined, (state) => ({ ...state, seed: state.seed + 1 }));
$("#blank").onclick = () => {
  Object.assign(cue.getContext("2d"), { fillStyle: "black" }).fillRect(0, 0, cue.width, cue.height);
  keepCue();
};
$("#store").onclick = () => {
  const picture = cue.toDataURL();
  editSet((state, set) => ({ ...withPatterns(state, set, [{ name: "drawing", picture }]), pageIndex: LAST_PAGE }));
};
$("#random").onclick = () => {
  const getCount = captureInteger($("#random-count"), "The number of random patterns");
  const getPercent = captureInteger($("#activity"), "The percentage of white pixels");
  editSet(async (state, set, call) => {
    const random = { count: getCount(), activity: getPercent() / 100, seed: state.patternSeed };
    const { pictures } = await createPatterns(call, state, set, { random });
    const firstNumber = listNames(state.sets[set], datasets).size + 1;
    const patterns = pictures.map((picture, index) => ({ name: `R${firstNumber + index}`, picture }));
    return { ...withPatterns(state, set, patterns), patternSeed: state.patternSeed + 1 };
  });
};
$("#mix").onchange = ({ target: { checked } }) =>
  editSet((state, set) => ({ ...(state.cues[set] ? withCue(state, set, state.cues[set].picture) : state), isMixing: checked }), { isUndoable: false });
$("#negative").onclick = () =>
  editSet(async (state, set, call) => {
    const negative = state.cues[set]?.picture ?? datasets[state.sets[set].set].blank;
    return withCue(state, set, (await createPatterns(call, state, set, { negative })).pictures[0]);
  });
$("#previous").onclick = () => turnPage(() => shownPage.page_index - 1);
$("#next").onclick = () => turnPage(() => shownPage.page_index + 1);
$("#page").onchange = ({ target }) => {
  const getNumber = captureInteger(target, "The page");
  turnPage(() => getNumber() - 1);
};
chooser($("#add"), $("#files"), drop);
chooser($("#open-cue"), $("#cue-file"), ([file]) =>
  editSet(async (state, set, call) => withCue(state, set, (await withFile(file, (address) => createPatterns(call, state, set, { file: address }))).pictures[0])),
);
const ink = () => ($("#ink").parentNode.hidden ? "white" : $("#ink").value);
$("#cue-size").oninput = paintable(cue, {
  brush: () => ({ colour: $("#erase").checked ? "black" : ink(), width: $("#cue-size").value / Math.max(cue.width, cue.height) }),
  after: keepCue,
});
