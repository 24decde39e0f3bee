/* The page's words and keys. */

const KEY_HELP = new Map([
    ["1 to 9", "Go to that tab."],
    ["/", "Filter the table. A click on a column's heading sorts it."],
    ["w", "Go to the next window."],
    ["p", "Pause, or carry on."],
    ["t", "Switch between light and dark."],
    ["?", "Show this page. The browser's Back returns from any view."],
]);

function helpView() {
    /** @param {Map<string, string>} entries @param {string} tag */
    const list = (entries, tag) => html("dl.glossary", {},
        [...entries].map(([term, meaning]) => [html("dt", {}, html(tag, {}, term)), html("dd", {}, meaning)]));
    return [card("Words", null, list(GLOSSARY, "b")), card("Keys", null, list(KEY_HELP, "kbd"))];
}
