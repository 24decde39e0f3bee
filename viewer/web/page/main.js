/* Draws the page, and again whenever its data or the URL's fragment changes. */

function draw() {
    source.wanted.clear();
    reconcile(elementNamed("page"), wholePage());
    fetchMissing();
}

/** Clicks the first of these that the page has.
 * @param {string[]} selectors */
function press(...selectors) {
    /** @type {HTMLElement | undefined} */ (selectors.map(each => document.querySelector(each)).find(Boolean))?.click();
}

addEventListener("keydown", event => {
    const action = KEYS.find(([name]) => name === (/^[1-9]$/.test(event.key) ? "1 to 9" : event.key))?.[2];
    const isTyping = event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
    if (!action || isTyping || event.ctrlKey || event.metaKey || event.altKey)
        return;
    event.preventDefault();
    action(event.key);
});

addEventListener("hashchange", () => {
    const before = elementNamed("page").dataset.view;
    source.trouble = "";
    hideTip();
    draw();
    if (elementNamed("page").dataset.view !== before)
        scrollTo(0, 0);
});

draw();
