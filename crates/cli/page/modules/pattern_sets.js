// The user's edits of the Memory view's pattern sets. Every function returns a new value.

/**
 * @typedef {{name: string, picture: string}} Pattern An image, as a `data:` URL.
 *
 * @typedef {object} PatternSet
 * @property {string} set The name of the server's dataset.
 * @property {string[]} removed The names of the dataset's patterns that are left out.
 * @property {Pattern[]} added
 *
 * @typedef {Record<string, {names: string[]}>} Datasets
 */

const FIVE_LETTERS = "ACEXT";

/**
 * Returns the initial set for each option of "Start from".
 * @param {Datasets} datasets
 * @returns {Record<string, PatternSet>}
 */
export function createSets(datasets) {
  const sets = Object.entries(datasets).map(([set, { names }]) => [
    set,
    { set, removed: set.startsWith("empty") ? names : [], added: [] },
  ]);
  const removed = datasets.letters.names.filter((name) => !FIVE_LETTERS.includes(name));
  return { ...Object.fromEntries(sets), few: { set: "letters", removed, added: [] } };
}

/**
 * @param {PatternSet} patternSet
 * @param {Datasets} datasets
 * @returns {Set<string>}
 */
export function listNames({ set, removed, added }, datasets) {
  const retainedNames = new Set(datasets[set].names).difference(new Set(removed));
  return retainedNames.union(new Set(added.map(({ name }) => name)));
}

/**
 * Appends `patterns`, with a number after each name that is already taken.
 * @param {PatternSet} patternSet
 * @param {Pattern[]} patterns
 * @param {Datasets} datasets
 * @returns {PatternSet}
 */
export function addPatterns(patternSet, patterns, datasets) {
  const names = listNames(patternSet, datasets);
  const renamed = patterns.map((pattern) => {
    let { name } = pattern;
    for (let number = 2; names.has(name); number++) name = `${pattern.name} ${number}`;
    names.add(name);
    return { ...pattern, name };
  });
  return { ...patternSet, added: [...patternSet.added, ...renamed] };
}

/**
 * Returns `patternSet` itself if it has no pattern `name`.
 * @param {PatternSet} patternSet
 * @param {string} name
 * @param {Datasets} datasets
 * @returns {PatternSet}
 */
export function removePattern(patternSet, name, datasets) {
  if (!listNames(patternSet, datasets).has(name)) return patternSet;
  const added = patternSet.added.filter((pattern) => pattern.name !== name);
  if (added.length < patternSet.added.length) return { ...patternSet, added };
  return { ...patternSet, removed: [...patternSet.removed, name] };
}
