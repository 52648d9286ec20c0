// Builds the page from nodes. A string always becomes text, so no key, label or note can become markup.

/** @typedef {Node | string} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function html(tag, attributes, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 * @returns {SVGElement}
 */
export function svg(tag, attributes, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @template {Element} Kind
 * @param {Kind} element
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 * @returns {Kind}
 */
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/**
 * @template {HTMLElement} Kind
 * @param {string} id
 * @param {new () => Kind} kind
 * @returns {Kind}
 */
export function find(id, kind) {
  const element = document.getElementById(id);
  if (element instanceof kind) return element;
  throw new Error(`The page has no ${kind.name} with the id ${id}.`);
}

/**
 * Replaces an element's children only if they differ, so that polling spoils no text selection and is not read aloud.
 * @param {string | HTMLElement} target An element, or its id
 * @param {Child[]} children
 * @returns {void}
 */
export function fill(target, ...children) {
  const current = typeof target === "string" ? find(target, HTMLElement) : target;
  const next = /** @type {HTMLElement} */ (current.cloneNode());
  next.append(...children);
  if (!next.isEqualNode(current)) current.replaceChildren(...next.childNodes);
}

/**
 * The same, for children that have controls. The focus stays on the button or link that does the same thing.
 * @param {HTMLElement} target
 * @param {Child[]} children
 * @returns {boolean} False if the focus was on one that has gone.
 */
export function fillKeepingFocus(target, ...children) {
  // A button that is replaced while it is pressed gets no click.
  if (target.matches(":active")) return true;
  const focused = target.contains(document.activeElement) && document.activeElement;
  fill(target, ...children);
  if (!focused || focused.isConnected) return true;
  const isTwin = (/** @type {Element} */ other) =>
    ["name", "value", "href"].every((name) => other.getAttribute(name) === focused.getAttribute(name));
  const twin = [...target.querySelectorAll("button"), ...target.querySelectorAll("a")].find(isTwin);
  twin?.focus({ preventScroll: true });
  return twin !== undefined;
}

/**
 * Fields that are not offered are disabled too, so that they do not hold up their form.
 * @param {string} id A fieldset's
 * @param {boolean} isOffered
 * @returns {void}
 */
export function offer(id, isOffered) {
  const fields = find(id, HTMLFieldSetElement);
  fields.hidden = fields.disabled = !isOffered;
}

/**
 * @param {[string, Child][]} pairs
 * @returns {HTMLElement}
 */
export function facts(pairs) {
  const terms = pairs.flatMap(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]);
  return html("dl", { class: "facts" }, ...terms);
}

/**
 * @param {string} text
 * @param {string} [tone]
 * @returns {HTMLElement}
 */
export function pill(text, tone = "") {
  return html("span", { class: `pill ${tone}` }, text);
}

let toastTimer = 0;

/**
 * The page and the panel each have a place for it, since an open panel covers the page.
 * @param {string} text Nothing takes the last one away.
 * @returns {void}
 */
export function toast(text) {
  for (const id of ["toast", "detail-toast"]) fill(id, ...(text ? [text] : []));
  clearTimeout(toastTimer);
  if (text) toastTimer = setTimeout(toast, 8000, "");
}
