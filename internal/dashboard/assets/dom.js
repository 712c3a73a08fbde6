// Views build elements from scratch, and patch() carries the differences over
// to the page. Strings only ever become text nodes.

/**
 * @typedef {Record<string, string|number|boolean|undefined>} Attributes
 * @typedef {Node|string|false|undefined} Child
 */

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

/** @param {Element} element @param {Attributes} attributes @param {Child[]} children */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) element.setAttribute(name, String(value));
  }
  for (const child of children) {
    if (child) element.append(child);
  }
  return element;
}

/**
 * Makes parent's children like the given ones. An element with the same
 * data-key stays the same element, and so keeps its focus and its scrolling.
 * @param {Element} parent @param {Node[]} wanted
 */
export function patch(parent, wanted) {
  const spare = Map.groupBy([...parent.childNodes], keyOf);
  const pairs = wanted.map((next) => ({ next, old: spare.get(keyOf(next))?.shift() }));
  for (const unused of [...spare.values()].flat()) unused.remove();

  let cursor = parent.firstChild;
  for (const { next, old } of pairs) {
    if (old) update(old, next);
    if (old && old === cursor) cursor = old.nextSibling;
    else parent.insertBefore(old ?? next, cursor);
  }
}

/** @param {Node} node */
function keyOf(node) {
  return node instanceof Element ? `${node.nodeName} ${node.getAttribute('data-key')}` : '';
}

/** @param {Node} old @param {Node} next */
function update(old, next) {
  if (old.isEqualNode(next)) return;
  if (!(old instanceof Element && next instanceof Element)) {
    old.nodeValue = next.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!next.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patch(old, [...next.childNodes]);
}

/**
 * @template {HTMLElement} T
 * @param {string} id @param {new () => T} kind
 */
export function byId(id, kind) {
  const element = document.getElementById(id);
  if (!(element instanceof kind)) throw new Error(`the page has no #${id}`);
  return element;
}
