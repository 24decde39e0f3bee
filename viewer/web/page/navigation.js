/* The current view, kept after the # of the URL so that Back and bookmarks work, and the choices that are not. */

/** @typedef {Record<string, string | undefined>} Address */

/** @returns {Address} */
function here() {
    return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

/** @param {Query} query */
function parametersOf(query) {
    return new URLSearchParams(Object.entries(query).flatMap(([key, value]) => value == null ?
        [] : [[key, `${value}`]]));
}

/** Another view of the same job over the same time, unless it says otherwise.
 * @param {Query} view */
function linkTo(view) {
    const {job, window, from, to} = here();
    return `#${parametersOf({job, window, from, to, ...view})}`;
}

/** This view, with changes.
 * @param {Query} changes */
function linkWith(changes) {
    return `#${parametersOf({...here(), ...changes})}`;
}

const WHOLE_WINDOW = {from: null, to: null};

const choices = {
    isPaused: false,
    /** What has been folded open.
     * @type {Set<string>} */
    opened: new Set(),
    /** By the table's name.
     * @type {Map<string, {column?: string, isReversed?: boolean, filter?: string, limit?: number}>} */
    tables: new Map(),
};

/** A button that folds something open and shut.
 * @param {string} id @param {Attributes} attributes @param {Child[]} children */
function foldButton(id, attributes, ...children) {
    const onclick = () => {
        if (!choices.opened.delete(id))
            choices.opened.add(id);
        draw();
    };
    return html("button.fold", {"aria-expanded": String(choices.opened.has(id)), onclick, ...attributes}, ...children);
}
