// The types of the helpers in common.js that the type-checked modules use.

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties?: Partial<HTMLElementTagNameMap[Tag]>,
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag];

export function $<Type extends Element = HTMLElement>(selector: string, within?: ParentNode): Type;

export function say(text: string): void;

export function loaded(address: string): Promise<HTMLImageElement>;
