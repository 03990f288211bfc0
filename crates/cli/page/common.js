// Messages, files, and small helpers.

export const $ = (selector, within = document) => within.querySelector(selector);

// Children that are strings become text, never markup.
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function say(text) {
  $("#message span").textContent = text;
  $("#message").hidden = !text;
}

// Gives `use` the file as a data address. Any error then names the file.
export async function withFile(file, use) {
  try {
    if (file.size > 48 << 20) throw new Error("the page takes files of up to 48 MB: use the command line");
    const address = await new Promise((resolve, reject) => {
      const reader = new FileReader();
      reader.onload = () => resolve(reader.result);
      reader.onerror = () => reject(new Error("it can't be read"));
      reader.readAsDataURL(file);
    });
    return await use(address);
  } catch (error) {
    throw error.name === "Error" ? new Error(`${file.name}: ${error.message}`) : error;
  }
}

// Makes a button open a file chooser, and gives `take` the files.
export function chooser(button, input, take) {
  button.onclick = () => input.click();
  input.onchange = () => {
    if (input.files.length) take([...input.files]);
    input.value = "";
  };
}

export function download(blob, name) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export async function loaded(address) {
  const image = element("img", { src: address });
  await image.decode();
  return image;
}
