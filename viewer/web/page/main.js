/* Draws the page, and again whenever its data or the URL's fragment changes. */

function draw() {
    source.wanted.clear();
    reconcile(elementNamed("page"), wholePage());
    fetchMissing();
}

/** @param {string} selector */
function press(selector) {
    /** @type {HTMLElement | null} */ (document.querySelector(selector))?.click();
}

/** @type {Map<string, () => void>} */
const KEYS = new Map([
    ["/", () => document.querySelector("input")?.focus()],
    ["w", () => press(document.querySelector("#windows [aria-current] + a") ?
        "#windows [aria-current] + a" : "#windows a")],
    ["p", () => press("#pause")],
    ["t", toggleTheme],
    ["?", () => press("[aria-label=Help]")],
]);

addEventListener("keydown", event => {
    const action = /^[1-9]$/.test(event.key) ? () => press(`nav a:nth-child(${event.key})`) : KEYS.get(event.key);
    const isTyping = event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
    if (!action || isTyping || event.ctrlKey || event.metaKey || event.altKey)
        return;
    event.preventDefault();
    action();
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
