// Writes test images as PNM files.

import { writeFileSync } from "node:fs";
import { join } from "node:path";

/** Writes a gray image whose pixels are `getValue(x, y)`, and returns its path. */
export function writeImage(directory, name, [width, height], getValue) {
  const pixels = Uint8Array.from({ length: width * height }, (_, index) =>
    getValue(index % width, Math.floor(index / width)),
  );
  const path = join(directory, name);
  writeFileSync(path, Buffer.concat([Buffer.from(`P5 ${width} ${height} 255\n`), pixels]));
  return path;
}

/** Returns a function that gives pseudo-random bytes, from a Lehmer generator. */
export function createNoise(seed) {
  let state = 1 + 7919 * seed;
  return () => {
    state = (state * 48271) % (2 ** 31 - 1);
    return state % 256;
  };
}
