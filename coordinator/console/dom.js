// Builds and updates the page. Strings only ever become text nodes or attribute values, never markup.

/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => void)>} Props */

const HANDLERS = ["onclick", "oninput", "onchange", "onsubmit"];

/** @param {Child} child @returns {Node[]} */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child === false || child == null) return [];
  return [child instanceof Node ? child : document.createTextNode(String(child))];
}

/** @template {Element} E @param {E} element @param {string[]} classes @param {Props} props @param {Child} children */
function fill(element, classes, props, children) {
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(props)) {
    if (typeof value === "function") Reflect.set(element, name, value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodes(children));
  return element;
}

/** An HTML element, as in `h("a.chip", { href }, "text")`. @param {string} selector @param {Props} props @param {Child[]} children */
export function h(selector, props = {}, ...children) {
  const [tag, ...classes] = selector.split(".").filter(Boolean);
  return fill(document.createElement(tag), classes, props, children);
}

/** An SVG element. @param {string} selector @param {Props} props @param {Child[]} children */
export function s(selector, props = {}, ...children) {
  const [tag, ...classes] = selector.split(".").filter(Boolean);
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, props, children);
}

/** @param {Node} node */
const keyOf = (node) => (node instanceof Element ? node.getAttribute("data-key") : null);

/** @param {Node} old @param {Node} fresh */
function update(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  const wasGiven = old.getAttribute("value");
  // Only the user opens and closes a `details`.
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  // A control that has been used no longer follows its attributes. Typed text stays until the view gives another.
  if (old instanceof HTMLInputElement) {
    const isGivenAnew = old.type === "range" || wasGiven !== old.getAttribute("value");
    if (isGivenAnew && old.value !== old.defaultValue) old.value = old.defaultValue;
    old.checked = old.defaultChecked;
  }
  for (const name of HANDLERS) Reflect.set(old, name, Reflect.get(fresh, name));
  const chosen = fresh instanceof HTMLSelectElement ? fresh.value : "";
  patch(old, [...fresh.childNodes]);
  // One that has the focus may be open, and about to be changed.
  if (old instanceof HTMLSelectElement && old !== document.activeElement) old.value = chosen;
}

/**
 * Makes `parent` show `content`, reusing its nodes so that focus, selection and typed text outlive a refresh.
 * Nodes are matched by `data-key` where they have one, and otherwise in order.
 * @param {Element} parent @param {Child} content
 */
export function patch(parent, content) {
  const olds = [...parent.childNodes];
  const keyed = new Map(olds.filter(keyOf).map((old) => [keyOf(old), old]));
  const plain = olds.filter((old) => !keyOf(old));
  const wanted = nodes(content).map((fresh) => {
    const old = keyOf(fresh) ? keyed.get(keyOf(fresh)) : plain.shift();
    if (old?.nodeName !== fresh.nodeName) return fresh;
    update(old, fresh);
    return old;
  });
  const kept = new Set(wanted);
  for (const old of olds) if (!kept.has(old)) old.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {string} id */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/** A form's `onsubmit`, which hands on a reader of its fields. @param {(field: (name: string) => string) => void} use */
export function submitted(use) {
  return (/** @type {SubmitEvent & { currentTarget: HTMLFormElement }} */ event) => {
    event.preventDefault();
    const fields = new FormData(event.currentTarget);
    use((name) => String(fields.get(name) ?? "").trim());
  };
}
