/* Making elements, and bringing the page up to date. Strings only ever become text nodes and attributes' values. */

/** @typedef {Node | string | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[] | Leaf[][]} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => void)>} Attributes */

const HANDLERS = /** @type {const} */ (["onclick", "oninput", "onchange", "onpointermove", "onpointerleave"]);

/** @param {Element} element @param {Attributes} attributes @param {Child[]} children */
function fill(element, attributes, children) {
    for (const [key, value] of Object.entries(attributes)) {
        if (typeof value === "function")
            Reflect.set(element, key, value);
        else if (value != null && value !== false)
            element.setAttribute(key, String(value));
    }
    for (const child of children.flat(2))
        if (child)
            element.append(child);
    return element;
}

/** `tag` may carry classes, as in "td.number".
 * @param {string} tag @param {Attributes} attributes @param {Child[]} children */
function html(tag, attributes = {}, ...children) {
    const [kind, ...classes] = tag.split(".");
    return fill(document.createElement(kind), {class: classes.join(" ").trim() || null, ...attributes}, children);
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
function svg(tag, attributes = {}, ...children) {
    return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Changes only what differs, so that focus, selection and scrolling outlast an update.
 * @param {Element} shown @param {Element} wanted */
function reconcile(shown, wanted) {
    for (const key of shown.getAttributeNames())
        if (!wanted.hasAttribute(key))
            shown.removeAttribute(key);
    for (const attribute of wanted.attributes)
        if (shown.getAttribute(attribute.name) !== attribute.value)
            shown.setAttribute(attribute.name, attribute.value);
    for (const key of HANDLERS)
        Reflect.set(shown, key, Reflect.get(wanted, key));
    const before = [...shown.childNodes], after = [...wanted.childNodes];
    const value = Reflect.get(wanted, "value");
    after.forEach((child, index) => {
        const old = before[index];
        if (!old)
            shown.append(child);
        else if (old.nodeName !== child.nodeName)
            old.replaceWith(child);
        else if (old instanceof Element && child instanceof Element)
            reconcile(old, child);
        else if (old.nodeValue !== child.nodeValue)
            old.nodeValue = child.nodeValue;
    });
    before.slice(after.length).forEach(child => child.remove());
    if ((shown instanceof HTMLInputElement || shown instanceof HTMLSelectElement) && shown.value !== value)
        shown.value = value;
}

/** @param {string} id */
function elementNamed(id) {
    return /** @type {HTMLElement} */ (document.getElementById(id));
}

function hideTip() {
    elementNamed("tip").hidden = true;
}

/** @param {MouseEvent} event @param {string | undefined} words */
function showTip(event, words) {
    const tip = elementNamed("tip");
    tip.hidden = !words;
    tip.textContent = words ?? "";
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 24))}px`;
    tip.style.top = `${Math.min(event.clientY + 18, innerHeight - tip.offsetHeight - 8)}px`;
}

/** The attributes that show these words beside the pointer.
 * @param {string} words @returns {Attributes} */
function tipOf(words) {
    return {onpointermove: event => showTip(event, words), onpointerleave: hideTip};
}
